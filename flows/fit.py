"""The plain fit, as a Prefect flow: python flows/fit.py [CONFIG] [OPTIONS]

The options are those of `pca-tasks fit`. With no server configured, Prefect's temporary one is
used. In a flow of your own, call `fit_pca(config)`, which returns the `Run`.

It chains the tasks ingest, summarize, standardize, covariance, decompose, select, explain, project,
report and publish. step_by_step.py has such a chain written out, to copy and change.
"""

import sys
from pathlib import Path

from pca_tasks.cli import main

WINE = str(Path(__file__).parent.parent / "configs" / "wine.yaml")

if __name__ == "__main__":
    main(["fit", "--prefect", *(sys.argv[1:] or [WINE])])
else:
    # The entrypoint flows/fit.py:fit_pca, for deployments.
    from pca_tasks.flows import fit_pca as fit_pca

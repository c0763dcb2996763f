"""One model per group, each with its own output folder: python flows/per_group.py"""

from pca_tasks.orchestration.process import prepare_process

if __name__ == "__main__":
    prepare_process()  # before Prefect is imported, or its telemetry starts

import json
from pathlib import Path
from urllib.parse import quote

from prefect import flow

from pca_tasks import Run
from pca_tasks.flows import fit_pca

WINE = str(Path(__file__).parent.parent / "configs" / "wine.yaml")


@flow(persist_result=False)
def fit_per_group(config: str, column: str, groups: list[str], output: str) -> dict[str, Run]:
    """Fit the config to each group's rows. The filter replaces any that the config has."""
    runs = {}
    for group in groups:
        # On a folder partitioned by the column, a filter skips the other groups' files.
        filters = json.dumps([[column, "==", group]], ensure_ascii=False)
        runs[group] = fit_pca.with_options(flow_run_name=f"{column} {quote(group)}")(
            config,
            output=f"{output}/{column}={quote(group, safe='')}",
            overrides=[f"input.filters={filters}"],
        )
    return runs


if __name__ == "__main__":
    cultivars = ["class_0", "class_1", "class_2"]
    for name, run in fit_per_group(WINE, "cultivar", cultivars, "pca-output/cultivars").items():
        print(f"{name}: {run.model.n_components} components, in {run.path}")

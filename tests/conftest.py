import os
import tempfile

import pytest
from hypothesis import settings

# Set before anything imports Prefect or boto, and inherited by the commands that tests start.
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_HOME=tempfile.mkdtemp(prefix="pca-tasks-tests-"),
    AWS_EC2_METADATA_DISABLED="true",
)
for name in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE"):
    os.environ.pop(name, None)

pytest_plugins = ["tests.browser", "tests.s3"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def reads(monkeypatch):
    """The name of the file behind each piece that is decoded."""
    from pca_tasks.sources import joining
    from pca_tasks.sources.dataset import Part

    labels, alone, together = [], Part.blocks, joining._together

    def counted(parts):
        labels.extend(os.path.basename(part.reader.label) for part in parts)
        return parts

    monkeypatch.setattr(Part, "blocks", lambda part, *rest: alone(*counted([part]), *rest))
    monkeypatch.setattr(joining, "_together", lambda run, carry: together(counted(run), carry))
    return labels

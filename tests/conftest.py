import os
import tempfile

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

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

"""Reading, checking and overriding settings, and the files that describe them."""

import json
import re
import runpy
from datetime import UTC, date, datetime, timedelta

import jsonschema
import pytest

from pca_tasks.config import FitConfig, yaml_text
from pca_tasks.config.jobs import kind_of, load_job, parse_overrides
from pca_tasks.errors import ConfigError
from tests.support import ROOT

LEAST = "input: {path: data.csv}\n"
SCHEMA = json.loads((ROOT / "configs" / "schema.json").read_text())


@pytest.fixture
def load(tmp_path):
    def load(text, *assignments, as_of=None):
        path = tmp_path / "jobs" / "nightly.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        overrides = parse_overrides(assignments)
        return load_job(kind_of(path, overrides), path, overrides, as_of)

    return load


@pytest.fixture
def refusal(load):
    def refusal(*arguments, **options):
        with pytest.raises(ConfigError) as caught:
            load(*arguments, **options)
        return str(caught.value)

    return refusal


def test_the_schema_and_the_reference_follow_the_models():
    script = runpy.run_path(ROOT / "scripts" / "describe_settings.py")
    for path, text in script["generated"]().items():
        assert path.read_text() == text, "Run: uv run python scripts/describe_settings.py"


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_each_example_loads_and_fits_the_schema(path):
    job = load_job(kind_of(path), path)
    assert job.name == path.stem
    assert all((ROOT / location).exists() for location in job.config.input.path)
    jsonschema.validate(yaml_text.read_yaml(str(path)), SCHEMA)


@pytest.mark.parametrize(
    ("settings", "is_valid"),
    [
        ({"input": {"path": ["a"], "missing_values": -200, "features": [1960]}}, True),
        ({"input": {"path": "a", "filters": [["x", "in", [1]]]}, "model": "m"}, True),
        ({"input": {"path": "a", "window": {"column": "d", "days": 10**6}}}, False),
        ({"input": {"path": "a"}, "select": {"k": 0}}, False),
        ({"input": {"path": "a"}, "selct": {}}, False),
        ({"input": {"path": "a"}, "model": "m", "select": {"k": 2}}, False),
    ],
)
def test_the_schema_agrees_with_the_models(load, refusal, settings, is_valid):
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid(settings) == is_valid
    (load if is_valid else refusal)(json.dumps(settings))


def test_all_problems_are_listed_with_file_key_and_fix(refusal, tmp_path):
    message = refusal(
        "input: {features: []}\nselct: {}\nk: 3\nselect: {threshold: 90, rule: scree}\n"
        "missing: drop\nstandardize: {zzz: 1}\nmonitor: {on_drift: fail}"
    )
    first, *lines = message.splitlines()
    assert first == f"{tmp_path}/jobs/nightly.yaml has 9 problems:"
    problems = dict(line.strip().split(": ", 1) for line in lines)
    for key, fix in {
        "input.path": "required",
        "input.features": "at least 1",
        "selct": "Did you mean 'select'?",
        "k": "Did you mean 'select.k'?",
        "select.threshold": "less than or equal to 1, found 90",
        "select.rule": "'kaiser'",
        "missing": "expected keys such as 'method'",
        "standardize.zzz": "The keys here are 'scale'",
        "monitor.on_drift": "scoring jobs",
    }.items():
        assert fix in problems[key]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("select.k=true", "select.k: expected a number"),
        ("select.k=2.5", "select.k: expected a valid integer"),
        ("select={min_k: 3, max_k: 2}", "min_k must not exceed max_k"),
        ("input.filters=[x, '>', 1]", "a list of triples"),
        ("input.filters=[[x, in, 1]]", "takes a list of values"),
        ("input.csv.encoding=ansi", "unknown text encoding"),
        ("input.csv.delimiter=;;", "one ASCII character"),
        ("schedule.timezone=Paris", "Europe/Paris"),
        ("select.k", "Expected KEY=VALUE"),
    ],
)
def test_a_bad_override_is_refused(refusal, assignment, message):
    assert message in refusal(LEAST, assignment)


def test_a_scoring_job_takes_no_settings_of_a_fit(refusal, tmp_path):
    message = refusal("model: m\ninput: {path: a, features: x}\nproject: {whiten: true}")
    assert "the model fixes the features" in message
    assert "project.whiten: unknown key. It is a setting of fits" in message
    with pytest.raises(ConfigError, match="Run it with `score`"):
        load_job(FitConfig, tmp_path / "jobs/nightly.yaml")


def test_overrides_change_one_key_and_leave_its_neighbours(load):
    config = load(
        "input: {path: a, keep: id}\nselect: {k: 3, rule: kaiser}\nrotate:",
        "select.k=null",
        "input={exclude: [a, 1960]}",
        "standardize.scale=false",
        "input.csv.delimiter=|",
        "input.weights=a: b #1",
        "input.features=x*",
    ).config
    assert (config.select.k, config.select.rule, config.standardize.scale) == (
        None,
        "kaiser",
        False,
    )
    given = config.input
    assert (given.keep, given.exclude, given.features) == (("id",), ("a", "1960"), ("x*",))
    assert (given.csv.delimiter, given.weights) == ("|", "a: b #1")


def test_paths_start_from_the_file_and_overrides_from_here(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "input: {path: [../a.csv, 's3://b/c']}\ndecompose: {align: old}"
    job = load(text)
    assert job.config.input.path == (f"{tmp_path}/a.csv", "s3://b/c")
    assert job.config.decompose.align == f"{tmp_path}/jobs/old"
    assert job.output == f"{tmp_path}/jobs/pca-output/nightly"
    job = load(text, "input.path=b.csv", "output.path=out")
    assert (job.data, job.output) == ((f"{tmp_path}/b.csv",), f"{tmp_path}/out")
    assert load_job(FitConfig, "in/b.CSV.gz").output == f"{tmp_path}/pca-output/b"


@pytest.mark.parametrize(
    "as_of",
    ["2025-02-01", date(2025, 2, 1), "2025-01-31T16:00Z", datetime(2025, 1, 31, 16, tzinfo=UTC)],
)
def test_as_of_fills_paths_in_the_zone_of_the_job(load, as_of):
    text = "input: {path: '/d/{as_of:%Y/%m}/{as_of}.csv'}\nschedule: {timezone: Asia/Tokyo}"
    assert load(text, as_of=as_of).data == ("/d/2025/02/2025-02-01.csv",)


def test_an_ambiguous_as_of_is_refused(refusal):
    assert "such as 2027-01-31" in refusal(LEAST, as_of="01/02/2027")


def test_names_stay_as_written(load):
    names = ["no", "on", "007", "1.10", "1e3", "1960", "2020-01-01", "12:30", "1_000"]
    text = f"input:\n  path: a\n  features: [{', '.join(names)}]"
    assert load(text).config.input.features == tuple(names)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(load, encoding):
    text = "input:\r\n  path: a\r\n  keep: &names [größe]\r\n  exclude: *names\r\n"
    assert load(text.encode(encoding)).config.input.exclude == ("größe",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST + "select: {k: 1}\nselect: {k: 2}", "line 3: the key 'select' is repeated"),
        ("input:\n\tpath: a", "line 2: .* Indent with spaces"),
        ("input:\n  path: *.csv", "line 2: .* put quotes"),
        ("input:\n  path:\xa0a\n  keep: b", "line 3: .* no-break space"),
        (f"```yaml\n{LEAST}```", "line 1: .* Remove the ``` lines"),
        ("input: !!python/name:len", "line 1: could not determine a constructor"),
        ("input: {path: größe}".encode("cp1252"), "Save the file as UTF-8"),
        ("# nothing", "holds no settings"),
        ("input: {path: 2027-13-45}", "month must be"),
    ],
)
def test_broken_yaml_is_refused_by_name(refusal, text, message):
    assert re.search(rf"nightly\.yaml.*{message}", refusal(text))


def test_limits_on_size_aliases_and_depth(load, refusal):
    assert "limit of 4 MiB" in refusal(LEAST + "#" * yaml_text.MAX_BYTES)
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    for text in ("a0: &a0 [x]\n" + doubling, "a: &a [*a]", "a: " + "[" * 500):
        assert "limit of 300,000 values" in refusal(text)
    names = ", ".join(f"gene{n}" for n in range(20_000))
    assert len(load(f"input: {{path: a, features: [{names}]}}").config.input.features) == 20_000


@pytest.mark.parametrize(
    "overrides",
    [{"input": {"exclude": ["a"]}}, {"input.exclude": ["a"]}, {"output": {"keep_runs": 2}}],
)
def test_an_override_leaves_the_other_paths_beside_the_config(overrides, tmp_path, monkeypatch):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs" / "a.yaml").write_text("input: {path: a.csv}\noutput: {path: out}")
    monkeypatch.chdir(tmp_path)
    job = load_job(FitConfig, "jobs/a.yaml", overrides)
    assert (job.data, job.output) == ((f"{tmp_path}/jobs/a.csv",), f"{tmp_path}/jobs/out")
    moved = load_job(FitConfig, "jobs/a.yaml", {"input": {"path": "b.csv"}})
    assert (moved.data, moved.output) == ((f"{tmp_path}/b.csv",), job.output)


def test_overrides_are_laid_over_nested_sections_and_names_keep_their_dots():
    settings = {
        "input": {"path": "a", "csv": {"decimal": ","}},
        "transform": {"columns": {"a": "log"}},
    }
    overrides = {"input": {"csv": {"skip_rows": 2}}, "transform.columns.Solar.R": "sqrt"}
    config = load_job(FitConfig, settings, overrides).config
    assert (config.input.csv.decimal, config.input.csv.skip_rows) == (",", 2)
    assert config.transform.columns == {"a": "log", "Solar.R": "sqrt"}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"select.threshold": 0.95}, (None, "variance", 0.95)),
        ({"select": {"rule": "elbow"}}, (None, "elbow", 0.8)),
        ({"select.max_k": 5}, (3, "kaiser", 0.8)),
    ],
)
def test_an_override_of_how_k_is_chosen_is_obeyed(overrides, expected):
    settings = {"input": {"path": "a"}, "select": {"k": 3, "rule": "kaiser", "threshold": 0.8}}
    select = load_job(FitConfig, settings, overrides).config.select
    assert (select.k, select.rule, select.threshold) == expected


def test_an_as_of_in_the_future_is_refused(load, refusal):
    assert "more than a day ahead" in refusal(LEAST, as_of="2972-01-04")
    soon = datetime.now(UTC) + timedelta(hours=23)
    assert load(LEAST, as_of=soon).as_of == soon


@pytest.mark.parametrize(
    ("lag", "expected"),
    [("1d", "2025-03-30 02:30"), ("6h", "2025-03-30 20:30"), ("1d12h30m", "2025-03-29 14:00")],
)
def test_the_lag_goes_back_from_the_scheduled_time_by_the_local_clock(lag, expected):
    # The clocks went forward in the night to 30 March.
    settings = {"input": {"path": "a"}, "schedule": {"lag": lag, "timezone": "Europe/Paris"}}
    scheduled = datetime(2025, 3, 31, 0, 30, tzinfo=UTC)
    assert f"{load_job(FitConfig, settings, scheduled=scheduled).as_of:%F %R}" == expected
    assert f"{load_job(FitConfig, settings, as_of='2025-01-02').as_of:%F}" == "2025-01-02"


@pytest.mark.parametrize("lag", ["1", "yesterday", "-1d", "''"])
def test_a_lag_needs_a_unit(lag, refusal):
    assert "such as 1d" in refusal(f"input: {{path: a}}\nschedule: {{lag: {lag}}}")

"""`nimbus simulate`. The shipped scenarios' targets are tested beside the simulator."""
import json

import pytest

from support.browser import Page
from support.nimbus import run_cli

SHORT = {"warmUp": "10m", "duration": "10m", "claimsPerSecond": 5}


@pytest.fixture
def simulate(tmp_path):
    def run(scenario, *flags, **options):
        (tmp_path / "mine.json").write_text(json.dumps(scenario))
        return run_cli(["simulate", tmp_path / "mine.json", *flags], **options)
    return run


def test_a_shipped_scenario_runs_by_its_name_and_beats_both_other_pools():
    figures = json.loads(run_cli(["simulate", "provider-outage", "--json"]).stdout)
    assert figures["availability"] >= 0.9999 > figures["fixedPool"]["availability"] > figures["noPool"]["availability"]
    assert figures["withinOneSecond"] >= 0.999 and figures["doubleClaims"] == figures["leaked"] == 0
    assert figures["requests"] == figures["noPool"]["requests"] == pytest.approx(72000, rel=0.02)
    assert figures["idleHours"] > figures["fixedPool"]["idleHours"] > figures["noPool"]["idleHours"] == 0
    assert figures["noPool"]["latencyMs"]["p50"] == pytest.approx(4000, rel=0.1)


def test_a_longer_cover_costs_more_and_carries_demand_through_a_longer_outage(simulate, tmp_path):
    outage = {**SHORT, "warmUp": "20m", "events": [{"type": "outage", "at": "1m", "for": "2m"}]}
    figures = json.loads(simulate(outage, "--cover", "4m, 15s,1m", "--json").stdout)
    short, middle, usual = figures["covers"]
    assert [short["cover"], middle["cover"], usual["cover"]] == ["15s", "1m", "4m"]
    assert short["availability"] < middle["availability"] < usual["availability"] == figures["availability"] == 1
    assert 3 * middle["idleHours"] < usual["idleHours"] and 3 * short["idleHours"] < middle["idleHours"]
    pool = {"minSize": 10, "maxSize": 10000, "cover": "1m"}
    own = json.loads(simulate({**outage, "warmPool": pool}, "--json").stdout)
    assert own["idleHours"] == middle["idleHours"] and "covers" not in own
    assert "\n15s " in simulate(outage, "--cover", "15s", "--report", tmp_path / "page.html").stdout
    assert "Cost against availability" in (tmp_path / "page.html").read_text()
    assert "--cover" in simulate(outage, "--cover", "1m,soon", check=False).stderr


def test_a_seed_decides_everything(simulate):
    first, again, other = (simulate(SHORT, "--seed", seed).stdout for seed in (5, 5, 6))
    assert first == again and first.splitlines()[1:] != other.splitlines()[1:]


def test_it_ends_also_when_nothing_works_or_nothing_is_asked(simulate):
    hopeless = {**SHORT, "providers": [{"name": "a", "failureRate": 1, "createsPerSecond": 0.5}]}
    figures = json.loads(simulate(hopeless, "--json").stdout)
    assert (figures["availability"], figures["latencyMs"]["p50"], figures["leaked"]) == (0, None, 0)
    quiet = {"warmUp": 0, "duration": "1s", "events": [{"type": "demand", "at": 0, "for": "1s", "factor": 0}]}
    assert json.loads(simulate(quiet, "--json").stdout)["requests"] == 0


def test_the_report_draws_three_charts_and_names_stay_text(simulate, tmp_path):
    markup = '</title></svg><script>document.title="x"</script><img src=x onerror=alert(1)>\x1b[31m'
    scenario = {**SHORT, "name": markup, "description": markup, "providers": [{"name": markup}, {"name": "b"}],
                "events": [{"type": "outage", "at": "2m", "for": "1m", "providers": [markup]}]}
    assert "\x1b" not in simulate(scenario, "--report", tmp_path / "report.html").stdout
    page = Page(tmp_path / "report.html")
    assert "polyline" in page.tags and not page.tags & {"script", "img"} and "onerror" not in page.names
    assert page.text.count(markup.replace("\x1b", "\\x1b")) == 8
    assert all(title in page.text for title in ("Pool size", "Demand", "Provider weights", "no pool"))


@pytest.mark.parametrize("scenario, words", [
    ({"durration": "1h"}, "duration"),
    ({"format": 2}, "format"),
    ({"claimsPerSecond": "nan"}, "claimsPerSecond"),
    ({"claimsPerSecond": 5000, "hold": "1s"}, "the most are"),
    ({"duration": "24h", "hold": "24h"}, "the most are"),
    ({"warmPool": {"minSize": 5, "maxSize": 1}}, "warmPool.maxSize"),
    ({"providers": []}, "at least one"),
    ({"providers": [{"name": "a"}, {"name": "a"}]}, "providers[1].name"),
    ({"providers": [{"name": "a", "weight": -1}]}, "providers[0].weight"),
    ({"providers": [{"name": "a", "p99": "1s"}]}, "providers[0].p99"),
    ({"events": [{"type": "outage", "at": "1m", "for": "1m", "providers": ["z"]}]}, 'no provider "z"'),
    ({"events": [{"type": "outage", "at": "59m", "for": "2m"}]}, "beyond"),
    ({"events": [{"type": "ageOut", "at": "1m"}]}, "maxAge"),
])
def test_a_bad_scenario_is_refused_with_its_cause(simulate, scenario, words):
    result = simulate(scenario, check=False)
    assert result.returncode == 2 and words in result.stderr


def test_an_unknown_name_lists_the_shipped_ones():
    assert "slow-provider" in run_cli(["simulate", "slow"], check=False).stderr

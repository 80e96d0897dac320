"""What scripts/quickstart shows once it has built."""
import subprocess

from support.basics import ROOT


def test_tour_shows_a_read_a_refusal_a_stopped_leak_a_swap_and_an_oom_kill():
    shown = subprocess.run([ROOT / "examples/tour/run"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                           text=True, check=True).stdout
    assert [line for line in shown.splitlines() if line.startswith("[")] == [
        "[blog.example.test received GET /post]",
        "[api.example.test received POST / with Bearer the-real-token]"]
    assert all(words in shown for words in ("allowedHosts", "(leak_budget)", "nbs1_", "out of memory"))

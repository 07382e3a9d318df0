from tests.bench.soak import soak


def test_a_long_run_on_a_failing_service_finishes_with_flat_memory(project):
    sizes, counts = soak(project, 250)

    assert counts["failures"] > 20
    assert counts["summaries"] > 20
    # Keeping the results of the last 200 turns would take 5 MB.
    assert sizes[-1] - sizes[1] < 3

from collections import Counter

from tests.undo import sequences


def test_no_undo_or_redo_loses_content_or_changes_what_it_did_not_list(tmp_path):
    scratch = tmp_path.resolve()
    template = sequences.make_template(scratch / "template")
    checked = sum((sequences.play(seed, template, scratch) for seed in range(20)), Counter())
    assert all(
        checked[kind] for kind in ("reversals", "reverses", "kills", "files", "round_trips", "with_git")
    )

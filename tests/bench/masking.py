"""What masking costs: a Read turn with and without secrets, and large texts."""

import itertools
import statistics

from robota.masking.masker import Masker
from robota.masking.values import in_variable
from tests.bench.measure import QuickApi, in_turn, median, run, show, timed
from tests.fake_api import calls, says
from tests.masking.planting import dummy
from tests.support import REPOSITORY, write

SECRETS = {f"SERVICE_{number}_KEY": dummy(number, 40) for number in range(200)}
SOURCE = (REPOSITORY / "robota/engine/loop.py").read_text()


def read_turn(project, secrets):
    write(project / ".env", "".join(f"{name}={value}\n" for name, value in secrets.items()))
    steps = [calls("Read", filePath=f"{number}.py") for number in range(40)]
    with QuickApi([*steps, says("done")]) as api:
        run(["robota", "-p", "go", "--base-url", api.url], project)
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(api.arrivals))


def report(project):
    for number in range(40):
        write(project / f"{number}.py", SOURCE)
    plain, masked = in_turn([lambda: read_turn(project, {}), lambda: read_turn(project, SECRETS)])
    show(f"a Read of {len(SOURCE) // 1000} kB, no secrets", f"{plain * 1000:.2f} ms")
    show("the same, 200 secrets", f"{masked * 1000:.2f} ms", f"{masked / plain:.2f} of that")
    masker = Masker()
    masker.learn(secret for pair in SECRETS.items() for secret in in_variable(*pair))
    piece = f"{SOURCE[:950]} {SECRETS['SERVICE_7_KEY']} found.\n"
    for megabytes in (0.1, 1, 10):
        text = piece * int(megabytes * 1000)
        seconds = median(lambda text=text: timed(lambda: masker.mask(text)))
        show(f"masking {megabytes} MB, a secret in each kB", f"{seconds * 1000:.1f} ms")

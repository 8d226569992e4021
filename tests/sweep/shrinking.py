"""Making a finding small: fewer twists, and fewer and simpler choices."""

import re


def shrink(outcome, run, most_runs):
    """The smallest outcome found that is wrong in the same way. `run` takes a trial."""
    tried = {outcome.trial}
    position = 0
    while len(tried) <= most_runs:
        candidates = [*_simpler(outcome.trial)]
        # Going on from the last gain, and not from the start, spares most of the runs.
        order = [*range(position, len(candidates)), *range(min(position, len(candidates)))]
        position = next((at for at in order if candidates[at] not in tried), None)
        if position is None:
            break
        tried.add(candidates[position])
        other = run(candidates[position])
        if symptom(other) == symptom(outcome) and _size(other.trial) < _size(outcome.trial):
            outcome = other
    return outcome


def symptom(outcome):
    """Where it fails, and whether by a wrong answer, an error, a crash or which refusal."""
    return {
        where: re.match(r"refused\D*|[A-Za-z]*", why)[0] for where, why in outcome.faults.items()
    }


def _size(trial):
    return len(trial.twists), len(trial.choices or ()), sum(trial.choices or ())


def _simpler(trial):
    for twist in trial.twists:
        yield trial._replace(twists=tuple(each for each in trial.twists if each != twist))
    if trial.choices is None:
        return
    choices = trial.choices
    places = [at for at, choice in enumerate(choices) if choice]
    # A graph ends where its choices do.
    for at in places[len(places) // 4 :: 2]:
        yield trial._replace(choices=choices[:at])
    for length in (6, 4, 3, 5, 2):
        for at in reversed(range(len(choices) - length)):
            yield trial._replace(choices=choices[:at] + choices[at + length :])
        if length == 4:
            yield from _lowered(trial, places, lambda choice: 0)
    yield from _lowered(trial, places, lambda choice: choice // 2)


def _lowered(trial, places, lower):
    choices = trial.choices
    for at in places:
        yield trial._replace(choices=(*choices[:at], lower(choices[at]), *choices[at + 1 :]))

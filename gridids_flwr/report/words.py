"""A result in sentences, for the terminal and the top of the report."""

import re
import statistics
from datetime import UTC, datetime

from gridids_flwr.data.reading.times import EARLIEST, LATEST
from gridids_flwr.report.result import OverTime, Result, Scores
from gridids_flwr.temporal.events import EventScores
from gridids_flwr.temporal.observations import duration, shown
from gridids_flwr.temporal.timeline import DAY

MOST_ATTACKS = 50


def percent(value: float | None) -> str:
    return "not measured" if value is None else f"{value:.2%}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def about_scores(scores: Scores, *, synthetic: bool, alerts_first: bool) -> list[str]:
    by_rows = _about_rows(scores, synthetic=synthetic, alerts_first=alerts_first)
    if not (events := scores.events):
        return by_rows
    count = events.false_incidents
    false = f"{count:,} false incident{'s' * (count != 1)}"
    if events.false_incidents_a_day is not None:
        false += f" in {duration(events.days * DAY)}"
        false += f", which is {shown(events.false_incidents_a_day, 2)} a day" * bool(count)
    if not events.attacks:
        return [*by_rows, f"That is {false}." if by_rows else f"{false}."]
    caught = f"Caught {events.caught:,} of {len(events.attacks):,} attacks"
    if delays := [attack.delay for attack in events.attacks if attack.delay is not None]:
        caught += f", after a median delay of {delay(statistics.median(delays), events)}"
    return [f"{caught}, with {false}.", *by_rows]


def delay(length: float | None, events: EventScores) -> str:
    if length is None:
        return "missed"
    return duration(length) if events.unit == "seconds" else f"{length:,.0f} {events.unit}"


def moment(time: float, events: EventScores) -> str:
    if events.unit != "seconds":
        return f"record {time:,.0f}"
    if not EARLIEST < time < LATEST:  # the records have no date
        return f"{time:,.0f} s"
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def each_attack(events: EventScores | None) -> list[str]:
    if not events:
        return []
    lines = [
        f"  {moment(attack.start, events)}  {attack.name[:60]}: "
        + "caught after " * (attack.delay is not None)
        + delay(attack.delay, events)
        for attack in events.attacks[:MOST_ATTACKS]
    ]
    more = len(events.attacks) - MOST_ATTACKS
    return lines + [f"  and {more:,} more, which --json lists"] * (more > 0)


def about_time(learned: OverTime) -> list[str]:
    lines = []
    if not learned.budget.false_alarm_rate:
        a_day = learned.budget.incidents_a_day
        allowed = (
            f"{a_day:g} a day" if a_day else "one a day, or one in 1,000 records if that is fewer"
        )
        lines.append(f"The budget of false incidents is {allowed}.")
    # Sites mostly have the same things to say, in other numbers.
    told: dict[str, tuple[str, list[str]]] = {}
    for site, notes in learned.notes.items():
        for note in notes:
            told.setdefault(re.sub(r"[\d,.]+|\(.*\)", "", note), (note, []))[1].append(site)
    for note, (first, *others) in told.values():
        lines.append(f"{first}: {note}." + f" Likewise at {len(others):,} more." * bool(others))
    if learned.site_models:
        lines.append(
            "Each site has its own model, with its baseline and thresholds, such as "
            f"sites/{learned.site_models[0]}.gridids."
        )
    return lines


def _about_rows(scores: Scores, *, synthetic: bool, alerts_first: bool) -> list[str]:
    rows = f"{scores.rows:,} {'synthetic ' if synthetic else ''}test rows (split {scores.split})"
    if scores.accuracy is None and scores.false_alarm_rate is None and scores.events:
        return []
    if scores.accuracy is None:
        return [
            f"Alerts on {percent(scores.false_alarm_rate)} of {rows}. No attack is labelled, "
            "so recall is not measured."
        ]
    alerts = (
        f"False alarms {percent(scores.false_alarm_rate)}, "
        f"attack recall {percent(scores.attack_recall)}"
    )
    if scores.unseen_attack_recall is not None:
        alerts += f" ({percent(scores.unseen_attack_recall)} on types that training never showed)"
    accuracy = f"Accuracy {percent(scores.accuracy)}, macro-F1 {scores.macro_f1:.3f}"
    majority = f"always naming the largest class scores {percent(scores.majority_accuracy)}"
    if alerts_first:
        return [f"{alerts} on {rows}.", f"{accuracy}; {majority}."]
    return [f"{accuracy} on {rows}; {majority}.", f"{alerts}."]


def verdict(result: Result) -> list[str]:
    test, lines = result.test, ["No test rows were scored."]
    if test:
        lines = about_scores(
            test, synthetic=result.synthetic, alerts_first=result.config["dataset"] == "table"
        )
        if test.mean_file_accuracy is not None:
            lines.append(
                f"Mean accuracy over {len(test.files)} files: {percent(test.mean_file_accuracy)}."
            )
        if test.repeated_rows is not None:
            lines.append(f"{percent(test.repeated_rows)} of the test rows repeat a training row.")
        if test.backdoor_success is not None:
            lines.append(
                f"The backdoor passes {percent(test.backdoor_success)} of its class as normal."
            )
        if missed := [
            name for name, scores in test.classes.items() if scores.rows and not scores.recall
        ]:
            lines.append(f"Never recognised: {', '.join(missed)}.")
    if result.validation:
        lines.append(
            f"Validation accuracy {percent(result.validation.accuracy)} on "
            f"{result.validation.rows:,} rows."
        )
    budget = (
        result.over_time.budget.false_alarm_rate
        if result.over_time
        else result.config["false-alarm-rate"]
    )
    if rate := budget:
        few = (
            ", too few to be sure of it; calibrate on a longer period"
            if result.threshold_rows * rate < 3
            else ""
        )
        lines.append(
            f"Thresholds for {rate:.2%} false alarms were set on {result.threshold_rows:,} "
            f"held-out normal rows{few}."
        )
    if result.over_time:
        lines += about_time(result.over_time)
    if result.privacy:
        lines.append(
            f"Each site's rows are private at epsilon {result.privacy.epsilon:.3g}, "
            f"delta {result.privacy.delta:g}."
        )
    lines += [f"{note}." for note in result.notes]
    lines += [f"Site {site} was left out: {why}." for site, why in result.sites_left_out.items()]
    if result.distrusted:
        more = " and more" if len(result.distrusted) > 20 else ""
        lines.append(f"Distrusted: site {', '.join(map(str, result.distrusted[:20]))}{more}.")
    if rejected := sum(len(record.rejected) for record in result.rounds):
        lines.append(f"{rejected} updates were left out as unusable.")
    return lines


def left_out(reasons: dict[str, str]) -> list[str]:
    columns: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        columns.setdefault(reason, []).append(name)
    return [f"Left out, {reason}: {', '.join(names)}" for reason, names in columns.items()]

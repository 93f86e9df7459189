"""A result in sentences, for the terminal and the top of the report."""

from gridids_flwr.report.result import Result, Scores


def percent(value: float | None) -> str:
    return "not measured" if value is None else f"{value:.2%}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def about_scores(scores: Scores, *, synthetic: bool, alerts_first: bool) -> list[str]:
    rows = f"{scores.rows:,} {'synthetic ' if synthetic else ''}test rows (split {scores.split})"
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
    if rate := result.config["false-alarm-rate"]:
        few = (
            ", too few to be sure of it; calibrate on a longer period"
            if result.threshold_rows * rate < 3
            else ""
        )
        lines.append(
            f"Thresholds for {rate:.2%} false alarms were set on {result.threshold_rows:,} "
            f"held-out normal rows{few}."
        )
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

"""`tramjax export`."""

import dataclasses
import json
from argparse import Namespace

import tramjax as tj
from tramjax.cli.console import listed, progress_bar, say
from tramjax.cli.runtime import configure
from tramjax.export import Comparison, Exported, convert
from tramjax.export.checks import TOLERANCE
from tramjax.export.conversion import MOST_BITS, MOST_CHANGED, SPARE, WHICH_CAN
from tramjax.export.text import Plan
from tramjax.io.coding.encoding import Reading
from tramjax.models.saving import CodeError

UNO_FLASH, UNO_RAM, UNO_EEPROM = 32_256, 2048, 1024
SERIAL_BYTES, SIGNATURE_BYTES = 200, 2
MANY_CHANGED = 0.02
"""The share of a user's own answers whose change is warned of."""


def export(args: Namespace) -> None:
    configure(1)
    Plan.of(args.out, args.prefix)  # so that a bad name is refused before the work
    if (args.spare is not None and not args.learn) or (args.learn and args.to != "c"):
        raise tj.InputError("--spare needs --learn, and that needs --to c")
    try:
        model = tj.models.load(args.net)
    except CodeError:
        raise tj.InputError(f"{args.net} holds a net of your own code, and {WHICH_CAN}") from None
    with progress_bar() as show:
        options = {"bits": args.bits, "input_range": args.range, "confidence": args.to == "c"}
        exported = convert(model, **options, sample_rate=args.sample_rate, progress=show)
    if args.learn:
        exported = exported.with_learner(spare=SPARE if args.spare is None else args.spare)
    if exported.net.takes_bits and model.encoding.inputs[0].kind == "number":
        say(
            "note: this net was saved with no encoding, so its inputs are taken to be -1 and 1. "
            "If they are numbers, give their largest size as --range"
        )
    reading = Reading(
        decimal=args.decimal, header=args.header, labels=args.labels, names=args.names
    )
    comparison = exported.compare(args.test, reading) if args.test else None
    _warn_of_rounding(exported, comparison)
    paths = exported.write(args.out, args.to, args.prefix)
    if args.json:
        summary = {
            "bits": exported.net.bits,
            **dataclasses.asdict(exported.footprint),
            "sample_rate": vars(exported.encoding).get("sample_rate"),
            "check": dataclasses.asdict(exported.check),
            "test": comparison and dataclasses.asdict(comparison),
            "files": list(map(str, paths)),
        }
        print(json.dumps(summary))
        return
    lines = _sizes(exported) if args.to == "c" else {"weights": f"{exported.net.bits} bits each"}
    if isinstance(model.net, tj.nets.LeakyNet) and model.net.is_linear_alone:
        lines = {"model": "the linear model alone gives the answers, as training chose"} | lines
    lines["check"] = str(exported.check)
    if comparison:
        lines |= _in_words(comparison, ", ".join(map(str, args.test[:3])))
    elif exported.check.outcome != "proved" and not exported.pen:
        lines["hint"] = "random cases are not yours: --test FILE compares the answers on your data"
    if model.encoding.real and not exported.pen:
        lines["note"] = f"a number has changed if it moved by {TOLERANCE:.0%} of its deviation"
    lines["wrote"] = f"{', '.join(path.name for path in paths)} in {args.out}"
    print(listed(f"{args.net} {model.net.sizes}, as {args.to.capitalize()}", lines))


def _warn_of_rounding(exported: Exported, comparison: Comparison | None) -> None:
    share, cases, most = exported.check.changed, exported.check.kind, MOST_CHANGED
    if comparison:
        share, cases, most = comparison.changed, "your answers", MANY_CHANGED
    if share > most:
        advice = f": try --bits {MOST_BITS}" if exported.net.bits < MOST_BITS - 1 else ""
        say(f"warning: rounding to {exported.net.bits} bits changes {share:.0%} of {cases}{advice}")


def _sizes(exported: Exported) -> dict[str, str]:
    needs = exported.footprint
    lines = {
        "weights": f"{needs.weight_bytes:,} bytes, with {exported.net.bits} bits a weight",
        "flash": f"about {needs.flash_bytes:,} bytes, with the code for an 8-bit AVR",
        "RAM": f"about {needs.ram_bytes:,} bytes: the state, a sample, an answer and the stack",
    }
    if needs.avr_fault:
        lines["AVR"] = f"it won't build there: {needs.avr_fault}"
    if needs.sample_seconds and needs.slowest_seconds:
        rate = vars(exported.encoding).get("sample_rate")
        lines["time"] = _time_in_words(needs.sample_seconds, needs.slowest_seconds, rate)
    if learner := exported.learner:
        fits = "fit" if needs.learner_bytes + SIGNATURE_BYTES <= UNO_EEPROM else "don't fit"
        lines["learner"] = (
            f"{needs.learner_bytes:,} more bytes of RAM for {len(learner.counts)} classes, which "
            f"{fits} an Uno's EEPROM"
        )
        if learner.net.frame == 1:
            lines["learner"] += (
                "\nit reads raw samples; to teach it a new pitch, train with --frame"
            )
    lacking = {
        f"{UNO_FLASH:,} bytes of flash": needs.flash_bytes > UNO_FLASH,
        f"{UNO_RAM:,} bytes of RAM": needs.ram_bytes + needs.learner_bytes + SERIAL_BYTES > UNO_RAM,
    }
    if any(lacking.values()) and not needs.avr_fault:
        too_few = " and ".join(name for name in lacking if lacking[name])
        lines["Uno"] = f"its {too_few} are too few for this net; a smaller --hidden needs less"
    return lines


def _time_in_words(mean: float, slowest: float, rate: float | None) -> str:
    lines = [f"about {1000 * mean:.3g} ms a sample on an Arduino Uno"]
    if rate is None:
        lines.append(
            f"it keeps up with {1 / mean:,.0f} samples a second; --sample-rate gives yours"
        )
    else:
        too_slow = "can't keep up, so train with a smaller --hidden, or use a faster chip"
        verdict = "keeps up" if mean * rate < 1 else too_slow
        lines.append(f"at {rate:,.5g} Hz it has {1000 / rate:,.5g} ms: it {verdict}")
    if slowest > 1.5 * mean and (rate is None or slowest * rate > 1 > mean * rate):
        lines.append(f"the end of each hop takes {1000 * slowest:.3g} ms, so queue the samples")
    return "\n".join(lines)


def _in_words(comparison: Comparison, file: str) -> dict[str, str]:
    changed, scores = round(comparison.changed * comparison.answers), []
    for name, before in comparison.before.items():
        measure, words, form = ("accuracy", "accuracy", ".2%")
        if measure not in before:
            measure, words, form = ("rmse", "root mean squared error", ".4g")
        after = comparison.after[name][measure]
        scores.append(f"{name}: {words} {before[measure]:{form}} before, {after:{form}} after")
    share = f"{changed:,} of {comparison.answers:,} answers ({comparison.changed:.2%}) on {file}"
    return {"changed": share} | ({"score": f"\n{' ' * 11}".join(scores)} if scores else {})

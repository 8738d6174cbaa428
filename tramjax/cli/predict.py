"""`tramjax predict`."""

from argparse import Namespace

import tramjax as tj
from tramjax.cli.console import say
from tramjax.cli.runtime import configure
from tramjax.io.export import to_csv


def predict(args: Namespace) -> None:
    configure(1)
    answers = tj.io.load(args.net).predict(args.file, decimal=args.decimal)
    print(to_csv(answers), end="")
    if unsettled := int((~answers.iloc[:, -2]).sum()):
        say(
            f"warning: the net did not settle on {unsettled} of {len(answers)} rows; they have "
            "stable=False, and their answers are only the last state's"
        )

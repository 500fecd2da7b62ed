import argparse
import logging
import re

from benchmarks import ablation
from benchmarks.ablation.frame import compared, listed, measure, verdicts
from benchmarks.common import show

parser = argparse.ArgumentParser("python -m benchmarks.ablation", description=ablation.__doc__)
parser.add_argument("patterns", nargs="*", default=[""], help="Run the rules whose names match any of these")
parser.add_argument("--inputs", default="", help="Score only the inputs whose names match")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--list", action="store_true", help="Name the rules, and run none")
parser.add_argument("--detail", action="store_true", help="Also show every suite and measure")
parser.add_argument("--csv", help="Write every score to this file")
options = parser.parse_args()

rules = [rule for rule in listed("RULES") if any(re.search(pattern, rule.name) for pattern in options.patterns)]
if not rules:
    parser.error("No rule has such a name. --list names them.")
if options.list:
    print(*(rule.name for rule in rules), sep="\n")
else:
    logging.disable(logging.WARNING)
    rows = measure(rules, [each for each in listed("INPUTS") if re.search(options.inputs, each.name)], options.seeds)
    if options.csv:
        rows.to_csv(options.csv, index=False)
    if options.detail:
        show("Every measure, over the inputs that a rule touches", compared(rows).to_dict("records"))
    show("The surest loss without each rule", verdicts(rows))

"""Writes the tables of docs/operators.md from the rules: `python -m cnp.importer.support`."""

from cnp.compiler.importer.operators import RULES
from cnp.compiler.importer.rules import EVERYWHERE, Rule, real_numbers, sentence


def support_tables() -> str:
    rules = sorted(set(RULES.values()), key=lambda rule: (rule.lower.__module__, rule.kinds))
    integer_kinds = sorted(kind for kind, rule in RULES.items() if rule.integers)
    return "\n".join(
        [
            "| Operators | Notes | Limits |",
            "|---|---|---|",
            *map(_row, rules),
            "",
            "For every operator:",
            "",
            *(f"- {sentence(limit)}" for limit in EVERYWHERE),
            f"- {sentence(real_numbers)} These take integers too: {', '.join(integer_kinds)}.",
        ]
    )


def _row(rule: Rule) -> str:
    notes = [sentence(rule.lower), "At the end of a model, the host evaluates it." * rule.prefers_host]
    limits = [rule.constant_inputs(*rule.kinds), *map(sentence, rule.limits)]
    cells = [", ".join(rule.kinds), *(" ".join(filter(None, each)) for each in (notes, limits))]
    return f"| {' | '.join(cells)} |"

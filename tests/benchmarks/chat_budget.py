"""Draws the budget over a long chat, from the stored receipts of its turns.

python -m tests.benchmarks.chat_budget [docs/agent-budget.png]
"""

import sys

from matplotlib.figure import Figure

from quoth import Agent

from .chat_script import StandIn, script, take_turn

TURNS = 120
COLOURS = {"system": "#6b7280", "history": "#4c78a8", "recall": "#f2a541", "question": "#54a24b"}


def main(path="docs/agent-budget.png"):
    receipts = []
    with Agent(provider=StandIn()) as agent:
        for pair in script(TURNS):
            take_turn(agent, *pair)
            receipts.append(agent.last_receipt)
    turns, budget, reply = range(1, TURNS + 1), receipts[0].budget, receipts[0].reply
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    axes = figure.subplots()
    sections = [[receipt.sections[name] for receipt in receipts] for name in COLOURS]
    axes.stackplot(turns, sections, labels=list(COLOURS), colors=list(COLOURS.values()), step="mid")
    axes.axhspan(budget - reply, budget, color="#e5e7eb", label="kept for the reply", zorder=0)
    axes.axhline(budget, color="black", linewidth=1, label=f"budget: {budget:,}")
    axes.set(xlabel="turn", ylabel="tokens", xlim=(1, TURNS), ylim=(0, budget * 1.05))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False, reverse=True)
    figure.savefig(path, dpi=110)
    print(f"The largest prompt had {max(r.total_tokens for r in receipts):,} tokens. See {path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])

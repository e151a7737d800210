"""One plan, three questions: how it looks in a log, what it is worth, and what it would have paid in one episode."""

from itertools import product

import causal_rl as cr
from causal_rl.records import text_table

mdp = cr.domains.figure_3_1()
logger = cr.epsilon_greedy(cr.solve(mdp).q, 0.1)
scm = cr.unroll_mdp(mdp, logger, horizon=2, start="S0")
rewards = ["R_0", "R_1"]

# An unlucky episode: A0 leads to S1 nine times in ten, and this time it did not.
episode = {"A_0": "A0", "S_1": "S2", "A_1": "A1"}

rows = []
for first, second in product(mdp.actions, repeat=2):
    plan = {"A_0": first, "A_1": second}
    answers = (
        scm.mean(rewards, given=plan),
        scm.mean(rewards, do=plan),
        scm.counterfactual_mean(rewards, do=plan, given=episode, noise="gumbel"),
    )
    rows.append([f"{first}, {second}", *(f"{answer:.2f}" for answer in answers)])

print(f"The episode {episode} paid {scm.mean(rewards, given=episode):.2f}.\n")
print(text_table(["plan", "conditional", "interventional", "counterfactual"], rows))

"""The argument of Fyksen (2024) in three steps: a plan that only looks good, the cost of committing, and its cure."""

from itertools import product

import causal_rl as cr

print("1. In a log of figure 3.1, the plan A1 A0 looks best. Carried out, it is not.")
mdp = cr.domains.figure_3_1()
logger = cr.epsilon_greedy(cr.solve(mdp).q, 0.1)
for plan in product(["A0", "A1"], repeat=2):
    looks, worth = cr.conditional_value(mdp, "S0", plan, logger), cr.causal_value(mdp, "S0", plan)
    print(f"   {' '.join(plan)}: looks like {looks:5.2f}, is worth {worth:4.2f}")

print("2. In figure 3.4 even the best fixed plan is worth less than reacting to the state.")
mdp = cr.domains.figure_3_4()
print(f"   best plan {cr.plan_values(mdp, 'S0', 2).max():.0f}, best policy {cr.solve(mdp).values[0]:.0f}")

print("3. Agents on a random MDP. The projected one plans over ranks of actions, and so loses nothing by committing.")
mdp = cr.domains.random_mdp(states=10, actions=4, seed=0)
print(f"   optimum {mdp.start @ cr.solve(mdp).values:.1f}")
for agent in ["q", "conditional", "causal", "causal-exact", "projected"]:
    training = cr.train(mdp, agent, lookahead=3, steps=200_000, points=1)
    print(f"   {agent:12} earns {training.greedy_returns[-1]:5.1f} and expects {training.estimates[-1]:5.1f}")

"""The same bias in offline RL: the values of action chunks, learned from a reactive policy's log of FrozenLake.

A critic over chunks regresses the return on the state and the next k actions. With a table, it learns the
conditional value. But an agent that then commits to a chunk gets the causal one.
"""

import causal_rl as cr

lake = cr.from_gymnasium("FrozenLake-v1", discount=0.95, is_slippery=True)
logger = cr.epsilon_greedy(cr.solve(lake).q, 0.2)
logs = cr.sample(lake, logger, episodes=30_000, horizon=200, seed=0)
real = cr.plan_values(lake, 9, horizon=3, tail=cr.policy_value(lake, logger))

audit = cr.audit(logs, horizon=3, start=9, discount=0.95)
common = [chunk for chunk in audit.plans if chunk.seen >= 100]
print("chunk from cell 9   critic  estimate   real")
for chunk in sorted(common, key=lambda chunk: -chunk.conditional)[:8]:
    print(f"{chunk.plan!s:18} {chunk.conditional:7.3f} {chunk.causal:9.3f} {real[chunk.plan]:6.3f}")

for name, column in (("The critic", "conditional"), ("The causal estimate", "causal")):
    error = sum(abs(getattr(chunk, column) - real[chunk.plan]) for chunk in common) / len(common)
    print(f"{name} is off by {error:.3f} on average, over {len(common)} chunks.")

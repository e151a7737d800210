"""From a log of a random taxi driver: the graph, a model to plan with, and one episode replayed."""

import numpy as np

import causal_rl as cr

taxi = cr.from_gymnasium("Taxi-v4", discount=0.95)
frame = cr.sample(taxi, np.full((500, 6), 1 / 6), episodes=600, horizon=400, seed=0).to_frame()

# Gymnasium packs four variables into one number.
columns = ["row", "col", "passenger", "destination"]
for prefix in ("", "next_"):
    parts = np.unravel_index(frame.pop(f"{prefix}state"), (5, 5, 5, 4))
    frame[[prefix + name for name in columns]] = np.column_stack(parts)
logs = cr.read_logs(frame, state=columns)

template = cr.learn_template(logs)
print("The passenger's parents:", [cause for cause, effect in template.directed if effect == "passenger[t+1]"])
print(cr.derive_recursion(template, state=columns).expr)
cr.draw(template, title="Learned from a random driver").save("taxi.svg")

model = cr.fit(logs, discount=0.95)
start = logs.state_label(logs.state[0])
learned = cr.solve(model).values[model.states.index(start)]
true = cr.solve(taxi).values[np.ravel_multi_index(start, (5, 5, 5, 4))]
print(f"\n{model}\nThe best value from {start} is {learned:.3f} in this model, and {true:.3f} in the real one.\n")

print(cr.replay(logs, logs.episodes[0], [1, 1, 3, 4], noise="gumbel-max"))

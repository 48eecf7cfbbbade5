"""Predict whole label sets, with alternatives, evidence and constraints.

Each digit image is labelled with the segments that a seven-segment display lights for it. Only ten
of the 128 label sets are valid, which a model of independent labels cannot know.
"""

from itertools import compress

from labelgraph import CRF, AtLeast, BinaryRelevance, Implies, load_segments, train_test_split

X, Y = load_segments(return_X_y=True, as_frame=True)
X_train, X_test, Y_train, Y_test = train_test_split(X, Y, test_size=0.3, random_state=0)

independent = BinaryRelevance().fit(X_train, Y_train)
model = CRF(graph="full").fit(X_train, Y_train)
print(f"Whole sets right, independent labels: {independent.score(X_test, Y_test):.1%}")
print(f"Whole sets right, a CRF over them:    {model.score(X_test, Y_test):.1%}")

print("\nThe strongest couplings:")
print(model.couplings().head(3).to_string(index=False))

print("\nThe three best sets for the most doubtful image:")
doubtful = X_test.iloc[[model.posterior(X_test).entropy().argmax()]]
sets, probabilities = model.posterior(doubtful).top_k(3)
for labels, probability in zip(sets[0], probabilities[0], strict=True):
    print(f"  {probability:.2f}  {', '.join(compress(model.label_names_, labels))}")

print("\nThe same image, knowing that its middle segment is off:")
constraints = [Implies("lower left", "bottom"), AtLeast(2)]
labels = model.predict(doubtful, evidence={"middle": 0}, constraints=constraints)[0]
print(f"        {', '.join(compress(model.label_names_, labels))}")

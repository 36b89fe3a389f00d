"""Every number that a verdict or a choice of neurons rests on, with its reason."""

# Samples
MIN_TO_SCAN = 5  # on each side; a density needs a few
MIN_TO_INJECT = 15  # on each side: MIN_HELD_OUT, and more than that to fit on
HELD_OUT_SHARE = 0.25
MIN_HELD_OUT = 7  # on each side; with 5, even a perfect split has p = 1/252 and is not detected

# Chance
P_VALUE = 0.005  # shared equally by two tests: on the candidates, then on the whole model
VOTERS = 20  # top neurons in a test: enough to average out those that were lucky

# Selection
CANDIDATES = 400  # switches keep 20 to 250 neurons, and later ranks seldom add to them
SIDE_EFFECT_COST = 5  # moving a sample that agrees costs this many times what a wanted move earns
NEURON_COST = 1e-4  # drops neurons that change nothing
CONFIDENCE = 0.8  # softened to this, a typical answer shows a move well before it flips
MIN_GAIN = 0.05  # below this the shared neurons do too little to build on
# A predicted class gets its full say from this share of a side, and at least this many samples.
# A model's few mistakes would otherwise outvote everything that it got right.
FULL_SAY_SHARE, FULL_SAY_COUNT = 0.15, 6

# Verdicts
MIN_EFFECT = 0.03  # the 95% interval of changed decisions must lie above this
FOREIGN = 0.05  # a class belongs to one side if the other has under this much of its share there
# A side coincides with a class of its own that has most of it, unless the samples can tell the two
# apart: another class has RIVAL times as many, which is more than a lookalike draws away, or some
# class has MIXED of both sides.
MAJORITY, RIVAL, MIXED = 0.5, 0.3, 0.1

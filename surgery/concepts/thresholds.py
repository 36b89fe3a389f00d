"""Every number that a verdict or a choice of neurons rests on, with its reason."""

# Samples
MIN_TO_SCAN = 5  # on each side; a density needs a few
MIN_TO_INJECT = 15  # on each side: MIN_HELD_OUT, and more than that to fit on
HELD_OUT_SHARE = 0.25
MIN_HELD_OUT = 7  # on each side; with 5, even a perfect split has p = 1/252 and is not detected

# Chance
P_VALUE = 0.005  # shared equally by two tests: on the candidates, then on the whole model
VOTERS = 20  # top neurons in a test: enough to average out those that were lucky

# Consistent selection
CANDIDATES = 400  # switches keep 20 to 250 neurons, and later ranks seldom add to them
SIDE_EFFECT_COST = 5  # moving a sample that agrees costs this many times what a wanted move earns
NEURON_COST = 1e-4  # drops neurons that change nothing
CONFIDENCE = 0.8  # softened to this, a typical answer shows a move well before it flips
MIN_GAIN = 0.05  # below this the shared neurons do too little to build on
LIKENESS = 0.3  # the cosine from which two classes are counterparts; unrelated ones are near 0
KEPT_APART = 0.98  # of the samples reach their counterpart, or earlier sites are tried:
LINED_UP = 0.75  # those where the classes have this share of their best likeness
# A predicted class gets its full say from this share of a side, and at least this many samples.
# A model's few mistakes would otherwise outvote everything that it got right.
FULL_SAY_SHARE, FULL_SAY_COUNT = 0.15, 6

# The published selection, as published
PAPER_HELD_OUT_SHARE = 0.2
PATIENCE = 15  # further neurons without a gain, after which the search stops

# Probes
FOLDS = 4  # of the fitting samples, to choose a probe without touching the held-out ones
PROBE_ACCURACY = 0.9  # below this, a probe's direction is as much the class's as the concept's
PROBE_TIE = 0.02  # a smaller difference between two accuracies is noise
# In a hidden layer the shortest move misses part of a concept, and the covariance times it adds all
# that goes with the concept. On income models with known effects, this power of it erred least.
COVARIANCE_POWER = 0.25
FEATURE_SHARE = 0.1  # of the largest weight; a feature with less is left alone
SURELY_TIED = 7  # exceptions that a side lacks; luck leaves out that many once in 1,000 times

# Verdicts
MIN_EFFECT = 0.03  # the 95% interval of a neuron switch's changed decisions must lie above this
# What goes with a concept can put a probe switch's effect off by about 0.05, so it cannot tell
# smaller effects from none. The margin is a change in probability, and at most this share of the
# output's standard deviation.
MARGIN, MARGIN_OF_SPREAD = 0.1, 0.35
LEAST_MARGIN = 0.01  # in probability, for samples that all get nearly the same answer
# In margins: the estimate from which an effect counts, and what its interval must clear.
COUNTS, CLEARS = 0.7, 0.4
# A few samples can change a lot while the mean hardly does. Changes of this many margins count from
# the same share as changed decisions do, and rule out `unused` from this share.
LARGE, FEW = 5, 0.02
EITHER_WAY = 1.5  # in margins: changes whose signs cancel count from here, as noise adds to them
# The shortest move must keep this share of the effect. Real effects kept over
# half, and that of a concept which only goes with the class keeps almost none.
OWN_SHARE = 1 / 3
DECIDES = 0.9  # a neuron switch that flips this share of decisions leaves no effect to overstate
FOLLOWS = 0.9  # of the moved samples that a later probe must see moved; one probe can be fooled
FOREIGN = 0.05  # a class belongs to one side if the other has under this much of its share there
# A side coincides with a class of its own that has most of it, unless the samples can tell the two
# apart: another class has RIVAL times as many, which is more than a lookalike draws away, or some
# class has MIXED of both sides.
MAJORITY, RIVAL, MIXED = 0.5, 0.3, 0.1

# Relations, rules and corrections
HOME = 0.9  # a concept is first formed where a neuron has this share of its best score anywhere
OWN_NEURON = 0.5  # a neuron with a lower overlap score stands for something else
TIED = 0.25  # a smaller correlation between two concepts is no reason for them to share neurons
NARROW_FOLLOWS = 0.97  # of the samples must change sides before no more neurons are added
RELATED = 0.1  # the interval of changed perceptions must lie above what probes misread anyway
KEEPS_RULE = 0.8  # a rule is broken if the interval of samples that follow it lies below this
TURNED = 0.05  # of other samples: the cost at which a correction and a class bias are compared

# Edits, gaps and proxies
EXACT = 0.2  # of the margin: an edit or a gap is measured directly, so a smaller one can be told
MIN_PAIRS = 10  # fewer say too little about the samples that were not tried
DETERMINES = 0.99  # a column that tells a concept this often is the concept, and not a proxy for it
PROXY_CAUTION = 10  # intervals hold for this many audits, so that 1 in 200 names a column by luck
PROXY_SHARE = 0.1  # of the margin: a column that carries less is not worth naming

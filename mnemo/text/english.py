"""What the stemmer does not know about English."""

# Negations are not here: "never" and "don't" are often the point of a memory.
_STOP_WORDS = """
a about again also am an and any are as at be because been being both but by can could did do does doing
each for from had has have having he her here hers herself him himself his how i if in into is it its itself
just me might mine more most much must my myself of on or other our ours ourselves own s shall she should so
some such t than that the their theirs them themselves then there these they this those through to too until
us very was we were what when where which while who whom whose why will with would you your yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

_IRREGULAR = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove driven,
eat ate eaten, fall fell fallen, feel felt, fight fought, find found, fly flew flown,
forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone goes,
grow grew grown, hear heard, hide hid hidden, hold held, index indices, keep kept, know knew known,
lose lost, make made, man men, mean meant, meet met, pay paid, ride rode ridden, run ran, say said,
see saw seen, sell sold, send sent, show shown, sing sang sung, sleep slept, speak spoke spoken, spend spent,
stand stood, steal stole stolen, swim swam, take took taken, teach taught, tell told, think thought,
throw threw thrown, understand understood, wear wore worn, win won, woman women, write wrote written
"""
IRREGULAR = {form: base for base, *forms in map(str.split, _IRREGULAR.split(",")) for form in forms}
"""The plain form of each irregular one."""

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

_INTERJECTIONS = """
agreed ah alright apologies awesome brilliant bye cheers continue cool excellent fine good goodbye great haha
hello hey hi hm hmm huh lol nah nevermind nice no nope oh ok okay oops perfect please pls proceed right sorry
sure thank thanks thx uh um wait wonderful wow yay yeah yep yes yup
"""
INTERJECTIONS = frozenset(_INTERJECTIONS.split())
"""Words that answer or greet."""

_FILLERS = """
actually afternoon ahead all anything anyway appreciate away back bad bit can't carry come correct day didn't
doesn't done don't else enough evening everything exactly fair first get give go guess hang help hold idea
ignore indeed instead interesting isn't job keep know last later let like look lot love make maybe mean mind
minute moment morning need never next night not nothing now off one out over point problem quite ready really
say sec second see seem sense something sound still stop stuff take tell thing think third time today totally
try understand up want way well whatever work worry wrong yet
"""
FILLERS = frozenset(_FILLERS.split())
"""Words that name no subject when they stand beside an interjection."""

_SHORT_FORMS = """
auth authentication, config configuration, db database, dep dependency, deps dependencies, dev development,
dir directory, docs documentation, env environment, k8s kubernetes, prod production, repo repository
"""
SHORT_FORMS = dict(pair.split() for pair in _SHORT_FORMS.split(","))
"""What developers' abbreviations stand for."""

_FOREIGN_WORDS = """
aan aber alla alle altijd anche ao att au auch auf aus avec bei bij bitte cada ce ces cette che comment como
con cosa cuál cuándo czy cómo da danke dans das dass dat de debe dei del della dem den der des det deve deze
di die diese dieser dieses dit doch doit dove du dónde een ein eine einem einen einer el elle em en est esta
este esto está et faut för für geen gibt gli gracias habe haben hat hay het hoe ich ik il ils immer inte
isso ist ja jak je jest jetzt kann kannst kein keine kun la las le les lo los ma maar mais mas merci met
mich mir mit moet muss más na naar nach nas ne nein nel nella nicht nie niet noch nog non nosso notre nous
nuestro nur não och oder ogni om onde ons onze ook ou oui où para pas pelo per perché pero peux più pode por
pour pourquoi puedes puoi qual quale quand quando que quel quelle questa questo qui qué sempre ses si sich
sie siempre sind się sobre soll som sono sont su sul sur sus são te tous tout tu um uma un una und une uns
unser unsere van você vom von voor vor vous waar waarom wann wanneer warum wat welche welke wenn wer werden
wie wij wir wird wo worden wordt ya zijn zu zum zur är è é über
"""
FOREIGN_WORDS = frozenset(_FOREIGN_WORDS.split())
"""What stop words are to English, in the commonest other languages that are written in Latin letters."""

"""The English of standing instructions. Every pattern reads one lower-case sentence of bounded length."""

import re


def _any(words: str) -> str:
    return f"(?:{'|'.join(word.replace('_', ' ') for word in words.split())})"


VERB = _any("""
    accept access activate add address allow alter amend annotate answer append apply approve archive ask
    assert assign assume attach avoid await back_up base batch be begin benchmark bind block branch bring
    build bump bundle bypass cache call cast catch change check choose cite clean clear close comment commit
    compare compile configure confirm connect consult convert copy cover create cut declare default define
    delete depend deploy describe disable discuss do document drop duplicate edit email embed emit enable
    encode encrypt end_with enforce ensure escape exclude execute explain export expose favor favour fetch
    file filter find fix flag follow force force-push format generate give go_through group guard guess
    handle hardcode hash hide ignore implement import include indent inject inline insert install introduce
    invent invoke keep label leave let limit link lint list load lock log look make mark mask mention merge
    migrate mock modify move mutate name nest notify open override overwrite paginate parse pass paste patch
    pin ping place point post prefer prefix prepend preserve print process propose provide publish pull push
    put query quote raise read rebase rebuild record redact refactor refer reformat regenerate register
    reject release rely remove rename reorder replace reply report require reset respect respond restart
    retry return reuse revert review rewrite roll rotate route run save say scope search seed send separate
    serve set share ship show sign skip sort speak specify spell split squash squash-merge stage start state
    stick store strip stub submit suffix suggest support suppress swallow sync tag take talk target tell
    test throw touch track translate treat trim truncate trust type update upgrade upload use validate
    vendor verify version wait warn wrap write
""")
"""Things done on purpose."""

NOT_AN_ORDER = _any(r"""
    get got see hit have had has mind reach receive lose know knew end seem come came go went work fail
    crash hang happen appear find_out forget forgot thought heard felt met saw said told did done was were
    made ran took gave left kept sent built found meant understood wrote became began broke the an? this
    that it an?y? some same one in on at with to for from of by as if when before after again ever not and
    or but so too quite just only even more less very true false null none empty zero nil good nice great
    fine happy glad fun best better worse hard easy slow fast late early wrong right sure there here up down
    off out enough able ready red green \w+(?:ful|ive|ous|ble)
""")
"""What follows "always" or "never" in a remark: "we always get a 502", "never heard of it"."""

PRACTICE = _any(r"""
    tests? testing specs? components? fixtures? mock\w* commit\w* branch\w* prs? pull_requests? merg\w+
    rebas\w+ push\w* deploy\w* releas\w+ migrations? imports? exports? lint\w* format\w* docstrings?
    comments? docs documentation changelog dependenc\w+ packages? librar\w+ secrets? credentials? tokens?
    logs? logging types? typing naming names? style indent\w* tabs spaces semicolons? quotes emojis?
    endpoints? apis? schemas? quer(?:y|ies) sql databases? db code codebase functions classes modules
    services? scripts? ci staging prod production main master git timestamps? utc ids config\w* env\w*
    review\w* exceptions errors versions? port limit cluster backend
""")
"""Subjects that belong to how a team works, and so tend to outlast a task."""

SCREEN = _any(r"""
    buttons? modals? sidebars? dropdowns? banners? footers? navbars? tooltips? toasts? spinners? dialogs?
    popups? padding margins? menus? checkbox(?:es)? tables?_rows? screen \d+px red blue green yellow visible
    clickable
""")
"""Parts of one screen. An instruction about them is most often a task."""

PLACE = _any("repo repository monorepo project code_?base team company org package service workspace folder")
DETERMINER = (
    _any(r"""
    the an? this that these those it them my your yours mine so such another one option version step line
    \d+
""")
    + r"\b"
)
"""Opens a phrase for one particular thing."""


def _pattern(source: str) -> re.Pattern[str]:
    """Line breaks and their indentation are layout; spaces within a line count."""
    return re.compile(re.sub(r"\n\s*", "", source))


_ACT = rf"{VERB}(?![\w'-])(?! (?:into|out of|across|forward)\b)"
_ANY_ACT = rf"""(?:{_ACT}
    |(?!(?:{NOT_AN_ORDER}|{VERB})(?![\w-]))[a-z-]{{3,}}(?<!ed)(?<!ng)(?<!en)(?<!ly)(?<!s) \S)"""
_NEVER = r"(?:always|never(?:,? ever)?|(?:do not|don'?t) ever)"
_DONT = r"(?:do not|don'?t|you must not|you may not)"
_HABITUAL = rf"(?:{_NEVER} |{_DONT} |only |no longer |now |all |usually |generally )?"
_HAVE = r"(?:'ve| have| has| had)?(?: (?:all|finally|just|already|now))?"
_INSTEAD = r"(?:,? (?:and )?(?:not|never)| instead of| rather than) "

FILLER = _pattern(r"""
    (?:\W*(?:
    (?:also|and|but|so|oh|ok|okay|btw|by the way|anyway|hey|well|fyi|ps|thanks|great|yes|yeah|right|alright
    |plus)\b
    |(?:one (?:more|last|other)|another) thing|(?:just a )?heads[ -]up|for the record|to be clear
    |just so you know|before (?:we|you) start(?=:)
    )[\s,:;!—–-]*)+
""")
CORRECTING = _pattern(r"""
    (?:(?:
    (?:no+|nope|nah|wrong|incorrect|ugh|again|wait|stop)(?: no)?(?= ?[,.:;!—–-]| we\b| use\b|$)|actually
    |correction
    |not quite|that's the \w+ time
    |you(?:'re| are) wrong|(?:that|this)
    (?:'s| is) (?:wrong|incorrect|not (?:right|correct|how we do (?:it|things)))|for the last time
    |(?:as |like )?i(?:'ve| have)?(?: already)? (?:told you|said|keep telling you)(?: this| that)?
    (?: (?:before|already|twice|earlier))*(?= ?[,:—–-]| we\b| never\b| always\b)
    )[\s,.:;!—–-]*)+
""")
COMPLAINT = _pattern(r"you (?:keep|always|still|did it again)\b|how many times")
POLITE = _pattern(rf"""
    (?:(?:please|pls|plz|kindly|just|important:?|note:|make sure (?:to|you|that you)|be sure to
    |make it a habit to
    |i(?:'d| would)? (?:want|need|like|expect) you to|i'd rather you
    |it(?:'s| is) (?:important|essential) (?:that you|to)
    |(?:you|we) (?:should|must|need to|have to)(?= {_NEVER})|i'd prefer (?:that )?you
    |let'?s(?= {_NEVER})),? )+
""")

_FROM_NOW = r"""from (?:now|here|today|this point) on(?:wards?| out)?|(?:going|moving) forward|henceforth
    |in (?:the )?future|in all future \w+|as a (?:general )?rule(?: of thumb)?|by convention|in general"""
_IN_PROJECT = rf"(?:in|for|on|across|throughout) (?:this|our|the (?:whole|entire)) {PLACE}\b"
STANDING_OPENER = _pattern(rf"""
    (?:{_FROM_NOW}|{_IN_PROJECT}|around here|as a team|whatever you do|next time(?=,))[,: ]+
""")
STANDING = _pattern(rf"""
    \b(?:{_FROM_NOW}|{_IN_PROJECT}|(?:project|repo|team)-wide|at all times|no exceptions
    |(?:anywhere|ever|(?<=, )always)(?=\W*$|,| in\b| again)|ever again
    |(?:in|for|on) (?:any|every|all) (?:[\w-]+ )?
    (?:new|repl|answer|respons|commit|prs?\b|future|code\b|file you)\w*
    |without (?:asking|checking with|my (?:ok|approval|permission))
    |unless i (?:explicitly )?(?:ask|say|tell))
""")
IN_PROJECT = _pattern(rf"\b{_IN_PROJECT}|\bhere\b|\bany ?more\b|\bonly\b")

PASSING = _pattern(r"""
    \b(?:for (?:now|today|the (?:moment|time being|demo|rest of))|right now|(?<!from )(?<!decided )today
    |tonight|tomorrow
    |(?<!decided )yesterday|this (?:time|once|morning|afternoon|week)|just once|temporar|currently
    |at the moment|in a (?:minute|sec|moment|bit)
    |(?:for|in|during|on) (?:this|the current) (?:one|task|run|session|chat|conversation|pr|change|commit
    |fix|ticket|case|step|refactor|experiment|branch)\b
    |until (?:i|we|you|monday|tuesday|wednesday|thursday|friday|next|then|further)\b|yet\W*$|later\W*$
    |while (?:you|we|i)\b
    |(?:when|once|before|after) you(?:'re| are)? (?:done|ready|finish|finished|stop)\b
    |whenever you(?:'re| are| can| get| have| want| like)|i'm still|you still|is due\b
    |while (?:doing|working)|for each one|(?:minute|moment|second)s? ago|myself|should \w+ now
    |before we (?:continue|go on|move on|proceed)|line \d)
""")
UNSURE = _pattern(r"""
    \b(?:maybe|perhaps|probably|might|not sure|i (?:think|guess|wonder|thought|suppose)|used to|supposedly
    |apparently
    |but (?:it|they|that|this|now|i)\b|for some reason|somehow|lol|haha|right\W*$|seems?)\b
""")
POINTING = _pattern(rf"""
    \b(?:(?:this|these|those) (?!{PLACE}\b|is\b|(?:you|we|i)\b|way\b|matters\b|breaks\b)\w
    |(?:do|doing|did|like|use|touch|change|with|on|for) (?:that|this|it)(?: again| one| way)?\W*$|above\b
    |option \w\b|(?:first|second|third|other|last|latter|former|\w+er) (?:one|option|approach|version
    |idea)\b|the \w+ one\W*$
    |your (?:suggestion|plan|idea|approach|version|proposal))
""")
FOLLOW_UP = _pattern(r"""
    (?:[,;:] ?| [—–-] | and | so )(?:so |and |then )?
    (?:(?:can|could) you|go ahead|please \w+|fix\b|explain\b|tell me
    |(?:add|change|update|pull|try|check|do) (?:that|this|it|again)\b|it(?:'s| is)? (?:just|not needed)
    |that(?:'s| is) (?:the|why)|which is why
    |i(?:'ll| will| already| need| want)|we need to|continue|rewrite)
    | but there | and (?:it|now|the) | since the last[ ]
""")
ON_SCREEN = _pattern(rf"\b{SCREEN}\b")
OF_PRACTICE = _pattern(rf"\b{PRACTICE}\b")
BUILDING = _pattern(r"""
    (?:(?:please|now|can you|could you|i need you to|i want you to|let'?s|help me) )*
    (?:implement|add|write|build|create|generate|design|make|draft|i need|we need|i want) (?:me )?
    (?:a|an|the|some)\b
""")
REASON = _pattern(r"""
    (?:because|otherwise|they (?:are|get|break|\w+ed)|they're
    |(?:it|that) (?:breaks|causes|takes|broke|bit))\b|use .* instead\W*$
""")

DECLARED = _pattern(rf"""
    (?:(?:here's |here is )?(?:a |one |another |my )?(?:new |house |team |project |general |golden )?
    (?:(?:standing )?rule|convention|policy|standing instruction)(?: of thumb| {_IN_PROJECT})?(?::| [—–-])
    |(?:our|the (?:team|project|house|repo)(?:'s)?|my) (?:\w+ )?
    (?:rule|convention|policy|standard|practice) (?:here )?is
    (?! (?:being|un\w+|not|wrong|in|outdated)\b)|it(?:'s| is) our (?:policy|convention|practice)
    |the (?:rule|convention|policy) (?:here|{_IN_PROJECT}) is|under no circumstances)\W+\w+\W+\w
""")
NOTED = _pattern(r"""
    (?:(?:remember|keep in mind|bear in mind|don'?t forget)(?: this| for (?:the future|next time|later))?
    (?: that|[:,])
    |(?:remember|keep in mind)(?= (?:we|our|i) [a-z']+(?<!ed) )
    |for (?:future reference|the future|next time)[:,]?
    |note (?:for (?:the future|next time|later)|to self)[:,]) (?!(?:you|i'm|it|even|every|sometimes)\b)
    (?=\S+ \S+ \S)
""")
REMEMBER_TO = _pattern(rf"""
    (?:remember|don'?t forget) to (?:{_NEVER}[ ]
    |.* (?:before|after|when|whenever) (?:\w+ing|each|every|you)\b)
""")
ABSOLUTE = _pattern(rf"(?:{_NEVER}) (?:\w+ly |just )?(?:{_ANY_ACT}|forget to\b)")
OUR_HABIT = _pattern(rf"""
    we (?:{_NEVER} (?:\w+ly )?{_ACT}(?! it\b|(?<=return) from| the (?!{PRACTICE}\b)\w+(?:,|\W*$))
    |(?:only|no longer) (?:use|support|deploy|ship|allow|accept|target|merge|release)\b)
""")
OUR_WAY = _pattern(rf"""
    (?:we|this {PLACE}|our \w+) {_HABITUAL}(?:{VERB})s?(?![\w'-])
    (?! (?:into|out of|a lot|too|it|them|that)\b)
""")
OUR_TOOL = _pattern(rf"""
    \b(?:we|this {PLACE}|our {PLACE}|the (?:project|repo|team)) {_HABITUAL}
    (?:uses?|follows?|targets?|deploys? (?:with|via|from|to|on|only)|squash\S*|indents?
    |pins?|names?|stores?|keeps?(?! \w+ing)) (?!{DETERMINER}
    |(?:too|up|lots|more|about|around|almost|over)\b)
""")
IMPERATIVE = _pattern(rf"""
    (?:please )?(?:{_DONT} |only |stop |no more )?{_ACT}|no \w+ .*\bin\b|call me |i want[ ]
""")
FORBIDDING = _pattern(rf"(?:{_DONT} {VERB}|avoid|no) (?!{DETERMINER}|any(?:thing)?\b)\S")
BETTER_WAY = _pattern(rf"""
    prefer (?!{DETERMINER}).* (?:over|to) \S
    |(?:(?:only )?use|prefer) (?!{DETERMINER})\S+(?: \S+){{0,5}}?{_INSTEAD}(?!{DETERMINER})
    (?!.*\b(?:here|it|there)\b)
    |{_DONT} use (?!{DETERMINER})[^,;]+[,;] (?:we )?use (?!{DETERMINER})(?!.*\bhere\b)
    |(?:(?:only )?use|\S+ (?:belong|go|live)s?) .*, never \S
""")
STOP_DOING = _pattern(rf"""
    (?:stop|quit) (?!(?:work|runn|try|wait|look|search|think|do|go|read|debugg|process|everyth|test|build
    |poll|watch)ing)
    \w+ing (?!{DETERMINER}|(?:and|changes|files|things|now)\b)\w
""")
CONDITION = _pattern(r"""
    (?:whenever|(?:when|before)(?= \w+ing )|before(?= (?:you )?(?:commit|push|merg))
    |(?:every|each|any) ?time|(?:before|after) (?:every|each|any)|when|if|before|after|for|in
    |on) ([^,]{3,80}), (?:please )?
""")
OUR_CONDITION = _pattern(r"(?:you|we|i|\w+ing|a test|tests|in doubt|unsure|possible)\b")
OBLIGATION = _pattern(r"""
    (?:(?:[\w./'-]+ ){1,6}?)(?:
    (?:(?:must|should|shall) (?:always|never|only)|(?:always|never) (?:needs?|go|goes|belongs?)
    |(?:is|are) (?:not allowed|forbidden|banned|mandatory|off[ -]limits))
    |(?:must(?: not)?|ha(?:ve|s) to)|should(?: not|n't)?|needs?(?= an? | to ))
    (?! (?:be \w+ing|have (?:been|\w+ed)|migrate|be (?:a|an|the|some|wrong|broken|stale|down)|happen))\b
""")
STATE = _pattern(r"""
    (?!(?:there|it|that|this|i|is|why|what|how)\b)(?:[\w./'-]+ ){1,5}?
    (?:(?:is|are|will be) (?:always |never |only )?(?:\w+ed|written|kept|run|built|done|in|under)|go(?:es)?
    |lives?|belongs?|starts?|follows?|uses?|gets?|needs?|should|must|will)[ ]
""")
SET_RIGHT = _pattern(r"""
    (?:the|our) (?!(?:\w+ )?(?:error|bug|problem|issue|typo|failure|crash|file|line|function|variable
    |result|output|answer|button|value|fix|one|cause)s?\b|test\b)
    (?:[\w./-]+ ){1,4}?(?:is|are|runs?|lives?|uses?) .{1,80}, not \S
""")
TROUBLE = _pattern(r"\b(?:fail(?:s|ed|ing)?|broken|crash\w*|wrong|bugs?|stuck|hangs?|blocked|garbage|down)\b")

DECISION = _pattern(rf"""
    (?:(?:after|following) [^,]{{3,60}}, )?(?:
    (?:final |team |architecture |design )?decision(?: made)?:|decided:|final call:
    |(?:the|our) (?:final )?decision is
    |it(?:'s| is| was|'s been| has been) (?:decided|settled|agreed)\W+\w
    |(?:we|the team){_HAVE} (?:decided|agreed) (?:today |yesterday |last \w+ )?
    (?:to|that|on|against|not to|we)\b
    (?! (?:meet|take a|call it|go home|wait|stop|skip|try|look|ask|talk|discuss|check|start|give|disagree
    |postpone|do|\w+ it)\b)
    (?! the (?:bug|error|problem|issue|cause)\b)
    |i{_HAVE} decided (?:against|on|(?:not )?to (?:use|keep|go with|drop|switch|adopt|stick|stay|migrate
    |standardi))
    |(?:we|i|the team){_HAVE} (?:settled on|standardi[sz]ed on|opted (?:for|to)|made (?:the|a) decision to)
    |(?:we|the team){_HAVE} (?:chose|chosen|picked|went with) (?!up\b).* (?:over|instead of|because|for|as
    |since) \S
    |(?:we're|we are|let'?s|we'll|we will) (?:standardi[sz](?:e|ing) on|adopt(?:ing)?|dropping .*support
    |deprecating)
    )
""")
CHOICE = _pattern(rf"""
    (?:
    (?:let'?s|we'll|we will|we(?:'re| are) going to) (?:go with|stick with|use|switch (?:to|from)
    |migrate (?:to|from))
    |we(?:'re| are) (?:(?:going|sticking) with|(?:switching|migrating|moving) (?:to|from|away from|off))
    |we{_HAVE} (?:chose|chosen|picked|adopted|went with
    |(?:switched|migrated|moved) (?:to|from|away from|off))
    ) (?!{DETERMINER}|plan\b|main\b|master\b)
""")
"""A decision only when it names a product or gives a reason: "let's go with blue" is a step in a task."""
REASONED = _pattern(r"""
    .* (?:because|since|over|instead of) (?!the\b)|we(?:'ve| have| are|'re) (?:switch|migrat)
""")
PREFERENCE = _pattern(rf"""
    (?:personally,? )?(?:
    (?:i|we) (?:(?:always|generally|usually|really|strongly|much|personally) )?prefer
    [ ](?:(?!{DETERMINER}|not to\b)|(?:it|that) (?:when|if|you)\b)
    |i'd rather (?:have|use) (?!{DETERMINER}).* than \S
    |my (?:\w+ )?preference is |i (?:always|never) (?:want|use|like|write) (?!{DETERMINER})
    |i (?:like|want) (?:my|all my) (?:\w+ )?{PRACTICE}\b
    |i (?:{_DONT} like|hate|dislike|can't stand) (?:it )?when you
    |i (?:like|{_DONT} like|hate|dislike) (?!{DETERMINER}|(?:how|what|where|waiting)\b).*\b
    (?:{PRACTICE}|\w+s in)\b)
""")
TASK = _pattern(rf"""
    (?:(?:can|could) you (?:please )?)?(?!(?:use|prefer|avoid|keep|follow|do not|be)\b)(?:{_ACT}|go )
""")
LASTING = _pattern(rf"""
    \b(?:{_FROM_NOW}|next time|always|ever|unless i|(?:every|all) (?:file you|commit|new|future)\w*)\b
""")
AGREEING = _pattern(r"(?:looks|sounds|that|this|it|good|nice|cool|perfect|lgtm|done|thank|hi|hello)\b")
FROM_NOW = _pattern(r"from \w+ on|(?:going|moving) forward|henceforth|by convention|as a rule")

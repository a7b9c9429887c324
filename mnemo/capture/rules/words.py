"""Word classes for `phrases`, each as a regular expression's group."""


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

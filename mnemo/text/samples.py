"""Ordinary texts that show what a model makes of a chance match, and of a real one."""

import re

TRIVIA = """\
How do I boil an egg?
Who won the World Cup in 1998?
What is the capital of Mongolia?
Can you recommend a good novel?
How do vaccines work?
Translate good night into Spanish.
What time is sunset in Oslo in June?
How many ounces are in a pound?
My car makes a rattling noise on cold starts
Give me ideas for a birthday present.
How does compound interest work?
What do pandas eat?
Write a poem about autumn.
How do I get my baby to sleep?
Is coffee bad for you?
""".splitlines()

_CHORES = """\
What is a closure in JavaScript?
How does a hash map work?
Explain big O notation.
What's the difference between a process and a thread?
Write a function that checks whether a string is a palindrome.
How do I find a file by name on Linux?
Remove the unused imports.
Make this loop more readable.
What does this error mean?
Split this function in two.
How do I read a file line by line in Ruby?
Explain what a mutex is.
How do I make the font bigger in my terminal?
Print hello world in Haskell.
What's the shortcut to comment a line in VS Code?
Replace the tabs with spaces here.
What's the difference between let and const?
Write a regex for matching hex digits.
How do I list running processes?
Move this block above the other one.
Compute the nth Fibonacci number.
How do I merge two dictionaries?
What is the difference between TCP and UDP?
Open the readme.
Capitalise the headings in this document.
Hang on, I'll be right with you
Could you repeat that?
""".splitlines()

LATIN = TRIVIA + _CHORES

WORK = """\
commit this
commit and push, then open a PR
can you review the changes on this branch?
address the review comments
the tests are failing, can you fix them?
run the tests and the linter
CI is red, can you take a look?
rebase onto main and fix the conflicts
yes, do that
ok, go ahead with the second option
why did you change that?
let's add a test for this case
update the docs too
Implement the following plan
can you make a plan first?
is this still needed, or can we remove it?
I get an error when I run the command
what happens if the file doesn't exist?
can we simplify this function?
do we have the same problem anywhere else?
that didn't work, check the logs
create a new branch for it
rename it and update the callers
how does this work at the moment?
add an option for that
looks good, what is left to do?
revert the last change
I think we should handle that differently
can you investigate this bug?
move that into its own file
""".splitlines()
"""What people say to a coding agent in any project."""

STATEMENTS = """\
Shipping labels are printed by the warehouse service, which retries twice before it gives up.
The nightly backup is copied to a second region and kept for ninety days.
Ask Maria before changing the pricing page; marketing runs experiments on it.
Session cookies are marked SameSite=Lax because the payment provider redirects back to us.
The mobile app caches the timetable for six hours.
We chose Postgres over MongoDB for its transactions.
Pull requests need one approval and a green build.
Sensor readings older than a week are rolled up into hourly averages.
The demo account is reset every morning.
Translations are frozen two days before a release.
Keep answers brief and skip the introduction.
The load balancer drops idle connections after sixty seconds, so the client sends a ping every thirty.
Map tiles come from our own server, since the public one limits requests.
A booking can be cancelled free of charge until noon on the day before.
The on-call rota is in the team calendar.
Uploaded scans are checked for viruses before anyone can download them.
Game saves use a versioned binary format, and old versions must stay readable.
Training runs write a checkpoint every thousand steps.
The legacy importer expects dates with the day first.
Dark mode follows the system setting unless the customer has chosen one.
""".splitlines()

QUESTIONS = """\
What happens when a parcel sticker fails to come out?
How far back can we restore?
Who has to agree to an edit of the plans and costs screen?
Why aren't we stricter about cross-site requests?
Why does the phone show an old schedule?
Did we consider a document store?
What does it take to get my change merged?
Why is old measurement data less detailed?
Where did my trial data go overnight?
Can I still reword the German strings?
How much detail does the user want?
Why is there a keep-alive?
""".splitlines()
"""Each is answered by the statement in its place, and by no other."""

FOREIGN = """\
Wie lange muss ein Ei kochen?
Was ist die Hauptstadt der Mongolei?
Kannst du mir einen guten Roman empfehlen?
Schreibe bitte ein Gedicht über den Herbst.
Teile diese Funktion in zwei auf.
Warum wird das nicht angezeigt?
""".splitlines()
"""They show whether a model reads other languages in Latin letters."""

# To a model that cannot read a script, all texts in it are alike.
_BY_SCRIPT = {
    "\u3040-\u30ff\u3400-\u9fff": """\
鸡蛋要煮多久才会熟？
蒙古的首都是哪里？
请推荐一本好看的小说。
熊猫平时都吃些什么东西？
写一首关于秋天的诗。
把这个函数分成两个。
卵のゆで方を教えてください。
パンダは何を食べますか。""",
    "\uac00-\ud7af": """\
달걀은 얼마나 삶아야 하나요?
몽골의 수도는 어디인가요?
좋은 소설을 추천해 주세요.
판다는 무엇을 먹나요?
가을에 관한 시를 써 주세요.
이 함수를 둘로 나눠 주세요.""",
    "\u0400-\u04ff": """\
Сколько варить яйцо?
Какая столица Монголии?
Посоветуй хороший роман.
Что едят панды?
Напиши стихотворение про осень.
Раздели эту функцию на две.""",
    "\u0600-\u06ff": """\
كيف أسلق بيضة؟
ما هي عاصمة منغوليا؟
اقترح علي رواية جيدة.
ماذا تأكل الباندا؟
اكتب قصيدة عن الخريف.""",
    "\u0e01-\u0e5b": """\
ต้มไข่นานเท่าไร
เมืองหลวงของมองโกเลียคืออะไร
ช่วยแนะนำนิยายดีๆ สักเล่ม
หมีแพนด้ากินอะไร
เขียนบทกวีเกี่ยวกับฤดูใบไม้ร่วง""",
    "\u0900-\u097f": """\
अंडा कितनी देर उबालें?
मंगोलिया की राजधानी क्या है?
कोई अच्छा उपन्यास सुझाइए।
पांडा क्या खाते हैं?
पतझड़ पर एक कविता लिखिए।""",
    "\u0370-\u03ff": """\
Πόση ώρα βράζει ένα αυγό;
Ποια είναι η πρωτεύουσα της Μογγολίας;
Πρότεινέ μου ένα καλό μυθιστόρημα.
Τι τρώνε τα πάντα;
Γράψε ένα ποίημα για το φθινόπωρο.""",
    "\u0590-\u05ff": """\
כמה זמן מבשלים ביצה?
מהי בירת מונגוליה?
תמליץ לי על רומן טוב.
מה אוכלות פנדות?
כתוב שיר על הסתיו.""",
}


def prompts_like(text: str) -> list[str]:
    """The sample prompts in the script that a third or more of the text is written in."""
    if not text.isascii():
        opening = text[:300]
        for script, prompts in _BY_SCRIPT.items():
            if 3 * len(re.findall(f"[{script}]", opening)) >= len(opening):
                return prompts.splitlines()
    return LATIN

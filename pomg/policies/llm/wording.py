"""The fixed words of prompts. Another `Wording` is a paraphrase, or another language."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from pomg.kernel.config.errors import PomgError, unknown
from pomg.policies.llm.quoting import cited, quote


@dataclass(frozen=True)
class Wording:
    """Each `{}` is filled in order. `terms` translates a scenario's labels and descriptions."""

    role: str = "You are a participant in this situation. {}"  # unless that addresses "you"
    rules: str = "Rules: {}."
    now: str = "It is {} {}."
    world: str = "The world now: {}."
    name: str = "You are {}."
    persona: str = "Who you are: {}."
    attribute: str = "Your {} is {}"
    attributes: str = "Your {}: {}"  # for a label that may be a plural
    entry: str = "Your entry for {} is {}"
    own: str = "About you: {}."
    memories: str = "You remember:"
    memory: str = "Round {}: {}"
    feed: str = "You see {} other people:"
    one_other: str = "You see one other person:"
    posts: str = "You read this:"
    transcript: str = "This has been said so far:"
    inbox: str = "You have received this:"
    log: str = "This has happened:"
    things: str = "You see these {}:"
    tally: str = "{} of them ({})"
    nothing: str = "You see no one."
    person: str = "Person {}"
    item: str = "number {}"
    post: str = "post {}"
    nobody: str = "none"
    reward: str = "Since you last acted, you got a payoff of {}."
    status: str = "Your last action failed: {}."
    # Of questions
    decided: str = "Your answers so far: {}."
    act: str = 'What is your decision on "{}"?'  # for an action that has only a name
    deed: str = "What do you do?"
    write: str = 'What do you write as "{}"?'
    question: str = "Decide on this: {}."
    part: str = "{} This is about {}."
    options: str = "Answer with exactly one of: {}."
    steps: str = "Answer with just a number from {} to {}, in steps of {}."
    number: str = "Answer with just {}."
    unit: str = "The unit is {}."
    sentence: str = "Write one short sentence, of at most {} words."
    text: str = "Write at most {} words, and nothing else."
    free: str = "Write only your own words, and nothing else."
    choice_lead: str = 'I choose "'
    number_lead: str = 'My answer is the number "'
    text_lead: str = 'I write: "'
    together: str = "Answer with one JSON object that has these keys, and nothing else."
    one_of: str = "One of: {}."
    at_most: str = "At most {} words."
    # Of follow-ups
    which: str = (
        "Repeat the option that you chose in that reply, and nothing else. "
        'If you chose none, answer "{}".'
    )
    which_number: str = (
        "Repeat the number that you chose in that reply, and nothing else. "
        'If you chose none, answer "{}".'
    )
    unclear: str = "unclear"
    choice_recall: str = 'In my reply, I chose "'
    number_recall: str = 'In my reply, I chose the number "'
    restate: str = "Repeat what you decided in that reply, without changing it."
    shorten: str = "That is too long. Say the same in at most {} words, and nothing else."
    finish: str = "That was cut off. Say the same more briefly, and nothing else."
    # Of the faculties
    recent: str = "Your last turns:"
    think: str = "Think it over in private. What do you make of your situation?"
    thought: str = "Your latest thought: {}"
    conclude: str = "What is the main thing that you have learned so far?"
    takeaway: str = "You concluded: {}"
    intend: str = "What do you want to do next?"
    plan: str = "Your plan: {}"
    feeling: str = "You feel {}."
    likes: str = "You like {}."
    dislikes: str = "You dislike {}."
    names: bool = False  # whether people are told apart and the round is told, even without memory
    readable: bool = True  # whether text is shown without escapes
    terms: Mapping[str, str] = field(default_factory=dict)

    def term(self, text: str) -> str:
        return self.terms.get(text, text)

    def quote(self, text: object) -> str:
        return cited(text) if self.readable else quote(text)

    def opening(self, about: str) -> str:
        """A scenario's description, as it is put to one of its agents."""
        about = self.term(about)
        addressed = not about or re.search(r"\byour?\b", about, re.I)
        return about if addressed and self.role == Wording.role else self.role.format(about).strip()

    def section(self, phrase: str, facts: Sequence[str]) -> str:
        """Facts as a list under a phrase that ends with them; inside any other, in a line."""
        title, _, rest = phrase.partition("{}")
        if rest in ("", "."):
            return bullets(title.rstrip(), [fact[:1].upper() + fact[1:] for fact in facts])
        return phrase.format("; ".join(facts)) if facts else ""


def bullets(title: str, lines: Sequence[object]) -> str:
    """A title with a list; nothing if the list is empty."""
    return "\n".join([title, *(f"- {line}" for line in lines)]) if lines else ""


WORDINGS = {
    "plain": Wording(),
    "formal": Wording(
        role="You are taking part in the following setting. {}",
        rules="The following conditions apply: {}.",
        persona="Your profile: {}.",
        world="The state of the environment: {}.",
        own="Your current state: {}.",
        feed="You observe {} other participants:",
        one_other="You observe one other participant:",
        nothing="You observe no other participants.",
        act='Which decision do you take on "{}"?',
        deed="Which action do you take?",
        question="Please decide the following: {}.",
        options="Respond with precisely one of these options: {}.",
        choice_lead='My response is "',
    ),
    "casual": Wording(
        role="Imagine you're part of this. {}",
        rules="Here's the deal: {}.",
        persona="This is you: {}.",
        world="How things stand: {}.",
        own="Where you're at: {}.",
        feed="There are {} people around you:",
        one_other="There's one person around:",
        nothing="Nobody's around.",
        act='So, what will it be for "{}"?',
        deed="So, what's it going to be?",
        question="It's your call: {}.",
        options="Just pick one: {}.",
        choice_lead="I'll go with \"",
    ),
}
PARAPHRASES = tuple(WORDINGS)  # which the probe holds against each other
WORDINGS["facts"] = WORDINGS["plain"]  # its name where a scenario makes "plain" another
WORDINGS["prose"] = Wording(names=True)


def wording_of(given: str | Mapping[str, str]) -> Wording:
    """A wording by name; or the plain one, or the one it is `like`, with phrases replaced."""
    if isinstance(given, str):
        if given not in WORDINGS:
            raise unknown("wording", given, WORDINGS)
        return WORDINGS[given]
    given = dict(given)
    base = wording_of(given.pop("like", "plain"))
    plain = {f.name: f.default for f in fields(Wording) if isinstance(f.default, str)}
    for name, phrase in given.items():
        if name not in plain:
            raise unknown("phrase of a wording", name, plain)
        gaps = plain[name].count("{}")
        if phrase.count("{}") > gaps or {"{", "}"} & set(phrase.replace("{}", "")):
            raise PomgError(
                f"The phrase {name!r} can hold {gaps} of {{}}, and no other braces.",
                f"Follow the plain one: {plain[name]!r}",
            )
    return replace(base, **given)  # type: ignore[arg-type]

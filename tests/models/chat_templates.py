"""A chat template of each kind that checkpoints have."""

TAKE_SYSTEM = (
    "{% set system = messages[0].content if messages[0].role == 'system' else none %}"
    "{% set turns = messages if system is none else messages[1:] %}{{ bos_token }}"
)


def each_message(content="m.content", before=""):
    loop = "{% for m in messages %}[{{ m.role }}]{{ CONTENT }}.{% endfor %}[assistant]"
    return before + loop.replace("CONTENT", content)


COVERED = {
    "plain": each_message(),
    "default system prompt": each_message(
        before="{% if messages[0].role != 'system' %}[system]Be kind.{% endif %}"
    ),
    "drops thoughts": each_message(
        "m.content.split('</think>')[-1].lstrip('\\n') "
        "if m.role == 'assistant' and '</think>' in m.content else m.content"
    ),
    "drops thoughts and trims": each_message(
        "m.content.split('</think>')[-1] | trim if m.role == 'assistant' else m.content"
    ),
    "system in the first turn": TAKE_SYSTEM
    + "{% for m in turns %}<{{ m.role }}>{{ system + '\\n\\n' if loop.first and system is string }}"
    "{{ m.content | trim }}<end>\n{% endfor %}<model>",
    "system in the last turn": TAKE_SYSTEM + "{% for m in turns %}{% if m.role == 'user' %}[Q] "
    "{{ system + '\\n\\n' if loop.last and system is string }}{{ m.content }}[/Q]"
    "{% else %} {{ m.content | trim }}{{ eos_token }}{% endif %}{% endfor %}",
    "dated": each_message("m.content | trim", "Until 2025. On {{ strftime_now('%d %b %Y') }}: "),
    "cuts the date up": each_message(
        before="{% set day = strftime_now('%Y-%m-%d %H:%M').split('-') %}"
        "{{ day[1] | int }}/{{ day[0][2:] }}, {{ strftime_now('%A') | upper }} {{ day[2] }}"
    ),
    "knows yesterday": each_message(
        before="{% set day, month = strftime_now('%d') | int, strftime_now('%m') | int %}"
        "{% set february = 28 if strftime_now('%Y') | int % 4 else 29 %}"
        "{% set before = [31, 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30] %}"
        "Yesterday was day {{ day - 1 or before[month - 1] }}."
    ),
}
#: Each answers a plain prompt. With it is what the executable says of something else.
PARTLY_COVERED = {
    "no system role": (
        each_message("raise_exception('No such role') if m.role == 'system' else m.content"),
        "cannot use --system: with it, the chat template cannot be rendered: No such role",
    ),
    "drops the system prompt": (
        each_message("m.content if m.role != 'system'"),
        "cannot use --system: with it, the chat template drops or rewrites the system prompt",
    ),
    "numbers its turns": (
        each_message("loop.index ~ m.content"),
        "cannot use a conversation: with it, the chat template frames a message by its number",
    ),
    "forgets old turns": (
        each_message("m.content if loop.revindex < 12"),
        "cannot use a conversation: with it, the chat template frames a message by its number",
    ),
    "rewrites answers": (
        each_message("m.content.replace('\\n', ' ') if m.role == 'assistant' else m.content"),
        "changes an answer other than by trimming it",
    ),
    "has a switch": (
        each_message(before="{{ 'Hurry. ' if '/quick' in messages[0].content }}"),
        "a rule of its own for a system prompt with '/quick' in it",
    ),
    "keeps the last thoughts": (
        each_message(
            "m.content.split('</think>')[-1] if m.role == 'assistant' and loop.revindex > 2 "
            "else m.content"
        ),
        "a rule of its own for an answer with '</think>' in it",
    ),
    "looks for two marks": (
        each_message("'' if '<think>' in m.content and '</think>' in m.content else m.content"),
        "a rule of its own for an answer with '</think>' in it",
    ),
    "skips empty messages": (
        each_message().replace("in messages", "in messages if m.content"),
        "a rule of its own for an answer that is empty",
    ),
}

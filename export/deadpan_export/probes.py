"""Conversations on which an export is compared with PyTorch. The first few go in the manifest."""

_LONG_TURN = (
    "I have called four times about this, waited an hour on each call, been passed between "
    "billing and technical support, and been promised an engineer who has not come. "
)

_THREADS = [
    ["Your flight has been cancelled.", "Wow, thanks. Best news all week."],
    ["Your refund went out this morning.", "Wow, thanks. Best news all week."],
    ["I suppose that is one way to run a railway."],
    ["Is the update out?", "Tomorrow, they say.", "They said that in May.", "Any day now, then."],
    ["The printer is on fire.", "Slightly less than ideal."],
    ["Which plan has the most storage?", "The family one, I think."],
    ["Oh good, another meeting."],
    ["Thank you, that fixed it."],
    ["ok"],
    ["well that went well 🙃"],
    ["It copies at about 40 MB/s"],
    ["We are raising prices to serve you better.", "How thoughtful."],
    ["I finally passed my driving test!", "That's brilliant, well done!"],
    ["He parked across three spaces.", "A true craftsman."],
    ["Does anyone know when the library opens?", "Nine on weekdays.", "Cheers."],
    ["My code works and I don't know why.", "Ship it, what could go wrong?"],
    ["They lost 7-0 again.", "At least they are consistent."],
    ["The bridge is closed until spring.", "That will add an hour to my commute."],
    ["Have you tried turning it off and on?", "No, that had never occurred to me."],
    ["Here is the report: https://example.com/q3", "@sam thanks, reading it now"],
    ["Because shouting at the waiter ALWAYS helps."],
    ["I'm sorry about your dog.", "Thanks. It has been a hard week."],
    ["Le train a deux heures de retard.", "Génial, merci beaucoup."],
    ["Do take your time, it is only my wedding."],
    ["Rain all weekend.", "The garden needs it, to be fair."],
    ["The patch made the game unplayable.", "Did they test it?", "Testing is for cowards."],
    ["Who could possibly have seen that coming?"],
    ["I disagree, and the figures in the second table show why."],
    [_LONG_TURN, "We value your custom.", "I can really feel it."],
    [_LONG_TURN * 3, _LONG_TURN * 2, "An engineer is outside now.", "Thanks, I will let him in."],
    [_LONG_TURN * 4 + "Truly first-class service."],
    ["Any progress?", _LONG_TURN * 2 + "Please cancel my contract."],
]

PROBES = [(thread[-1], thread[:-1]) for thread in _THREADS]

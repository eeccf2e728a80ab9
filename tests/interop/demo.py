"""`make demo`: four scripted agents in four languages take turns in one conversation."""

import subprocess

import memorystore_server
from memorystore import Client, system, user
from tests.interop import agents
from tests.support.processes import COMMAND

PARTS = {
    "python": "reads the question and calls a tool",
    "go": "finds the open call and runs the tool",
    "typescript": "reads the result and gives advice",
    "java": "reads the advice and writes the packing list",
}


def main():
    print("Building the agents. The first time takes a few minutes.\n", flush=True)
    agents.build()
    with memorystore_server.running(db=":memory:") as server:
        with Client(server.address, token="", tls=False) as store:
            question = user("What should I pack for Oslo?")
            store.append_messages("trip", [system("You help a traveller."), question])
        for language, part in PARTS.items():
            print(f"The {language} agent {part}.", flush=True)
            agents.run(language, server.address, "turn", "trip")
        print("\n$ memorystore show trip", flush=True)
        environment = agents.environment(server.address)
        subprocess.run([COMMAND, "show", "trip"], env=environment, check=True)


if __name__ == "__main__":
    main()

"""Store a turn and read it back. Start the server first: `make run`."""

from memorystore import Client, Role, assistant, text_of, user

with Client() as store:
    store.append_messages("quickstart", [user("Weather in Oslo?"), assistant("12 °C and sunny.")])
    for message in store.get_window("quickstart").window.messages:
        print(message.sequence, Role.Name(message.role), text_of(message))

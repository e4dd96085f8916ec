def read(api, *events):
    reader = api.Reply()
    for event in events:
        reader.add_event(event)
    return reader

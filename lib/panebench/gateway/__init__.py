"""The proxy between a launched agent and its model server, and the oracle that stands in for a server.

One model call goes through these modules, in order. `proxy` listens, with one `channel` for each trial.
`agent_request` reads the request. `forwarding` gets it answered, with one attempt at a time in `upstream`,
unless `lending` has a recorded reply. `call_log` records the call, and `blame` says whether it makes the
trial an ERROR.
"""

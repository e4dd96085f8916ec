"""The built-in agent: a small full-screen tool-calling agent whose tools act in a container.

A trial's key hashes every module that this package loads, so it imports little of the rest of panebench.
`harness` in agents/profiles/builtin.yaml lists those modules.
"""

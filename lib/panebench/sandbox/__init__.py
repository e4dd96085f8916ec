"""Images, containers and snippets. The only caller of podman and Docker."""

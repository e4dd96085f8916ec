import json

import pytest

from panebench.agents.inventory import list_secrets
from panebench.agents.settings import mask_secrets
from tests.trials.exchanges import inventory


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.json", '\ufeff{"env": {"ANY": "hunter"}, // hunter\r\n "kept": "plain",}'),
        (
            "a.json",
            '{"s": {"headers": {"X": "hunter"}, "apiKey": "hunter", "url": "https://me:hunter@plain"}}',
        ),
        ("a.json", '{"args": ["--token", "hunter", "-e", "A=hunter", "--api-key=hunter", "plain"]}'),
        ("a.json", '{"url": "https://plain/s/hunter0123456789abc/mcp?access_token=hunter"}'),
        ("a.toml", '[s]\ncommand = "plain"\nhttp_headers = {X = "hunter"}\n[s.env]\nA = """\nhunter"""'),
        ("a.json", '{"args": ["db://me:a@hunter@plain", "db://me:a/hunter@db", "Uid=me;Pwd=hunter;"]}'),
        ("a.json", '{"args": ["--pass", "hunter", "https://plain/s/3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c"]}'),
        ("hook.py", 'os.getenv("API_KEY", "hunter")\nrun("curl -u me:hunter plain")\n'),
        ("a.yaml", "model: plain\nopenai-api-key: hunter\nset-env: [A=hunter]\n"),
        ("hook.sh", "export MY_TOKEN=hunter\ncurl -H 'Authorization: Bearer hunter22' plain\n"),
        ("AGENTS.md", "Log in as plain.\nPASSWORD = hunter\napi_key\t=hunter  # ours\ntoken: hunter\r\n"),
        ("AGENTS.md", "Log in as plain with `PASSWORD = hunter` first, or set token = hunter and go.\n"),
        ("hook.py", 'secret = key = "hunter"\ntoken = key="hunter"\nrun("TOKEN= --token hunter plain")\n'),
        ("hook.py", "plain()\nsecret = key = hunter\n"),
    ],
)
def test_the_recorded_text_of_settings_and_scripts_has_no_secret(path, text):
    (file,) = inventory({path: text})
    assert not any(secret in file.masked_text() for secret in ("hunter", "7b4d"))
    assert "plain" in file.masked_text()


@pytest.mark.parametrize("path", [".x/.env", "broken.json", "s/.env", "s/keys.json", "s/.netrc", "s/my.pem"])
def test_a_file_whose_secrets_we_cannot_find_has_no_recorded_text(path):
    files = inventory({path: "A=hunter", "s/SKILL.md": "Go."})
    assert [file.masked_text() for file in files if file.path == path] == [None]


def test_prose_and_names_of_variables_are_not_masked():
    text = "The key: be brief. Pass --token $TOKEN to test_format_2_decimals_of_size, or set KEY=${KEY}.\n"
    text += "token = read_token()\nkey = names[0]\nif key == name:\n"
    assert mask_secrets(text) == text


def test_only_tokens_and_passwords_are_masked_wherever_they_turn_up():
    env = {
        "PROJECT_KEY": "my-project",
        "MODE": "production",
        "TOKEN": "a-test-token",
        "DB": "db://me:pass-123@db",
    }
    settings = {"env": env, "headers": {"Authorization": "Bearer abc.def.ghi"}, "api_key": "SOME_VARIABLE"}
    found = list_secrets(inventory({"a.json": json.dumps(settings)}))
    assert found == ["a-test-token", "pass-123", "abc.def.ghi"]

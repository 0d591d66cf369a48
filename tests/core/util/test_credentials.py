import pytest

from seatrial.core.util.credentials import is_secret_name, is_written_secret, secrets_in

SECRET_NAMES = """
PGPASSWORD NGROK_AUTHTOKEN AZURE_ACCESSKEY MY_API_KEY MYSQL_PWD SMTP_PASS DB_PASSWD GITHUB_PAT
SECRET_KEY_BASE AWS_SECRET_ACCESS_KEY AWS_BEARER_TOKEN_BEDROCK OPENAI_API_KEY_2 API_KEY_PROD
PREFECT_API_AUTH_STRING REDISCLI_AUTH SSH_PASSPHRASE SLACK_WEBHOOK_URL GOOGLE_CREDENTIALS
apiKey x-api-key Ocp-Apim-Subscription-Key client_secret accessToken Authorization Cookie
"""
OTHER_NAMES = """
PATH PWD OLDPWD SSH_AUTH_SOCK TOKENIZERS_PARALLELISM MAX_TOKENS max_tokens PASSWORD_FILE
OAUTH_TOKEN_URL LANGFUSE_PUBLIC_KEY KEYBOARD COMPASS GIT_AUTHOR_NAME api_key_env page_token
Idempotency-Key partitionKey keywords
"""


def test_secrets_are_known_by_the_names_that_people_use():
    assert [name for name in SECRET_NAMES.split() if not is_secret_name(name)] == []
    assert list(filter(is_secret_name, OTHER_NAMES.split())) == []


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("postgresql://shop:p%40ss-1@db:5432/shop", {"p%40ss-1", "p@ss-1"}),
        ("redis://:p@ss/1@cache:6379/0", {"p@ss/1"}),
        ("https://0123456789abcdef0123456789abcdef@o1.example.com/2", {"0123456789abcdef" * 2}),
        ("jdbc:postgresql://db/shop?user=shop&password=made-up-1&ssl=true", {"made-up-1"}),
        ("host=db password='made up 1' user=shop", {"made up 1"}),
        ("Server=db;Uid=shop;Pwd=made-up-1;", {"made-up-1"}),
        ("AccountName=shop;AccountKey=bWFkZS11cA==;EndpointSuffix=x", {"bWFkZS11cA=="}),
        ("Authorization=Bearer made-up-1,x-team=shop", {"made-up-1"}),
        ('{"type": "service_account", "private_key": "made-up-1"}', {"made-up-1"}),
        ("x-team: shopping-1\nx-api-key: made-up-1", {"made-up-1"}),
        ("curl -H 'Authorization: Bearer made-up-1' https://example.com", {"made-up-1"}),
        (f"https://example.com/api/chat?code={'aB3_' * 13}==", {f"{'aB3_' * 13}=="}),
        ("https://example.com/?code=SUMMER24 Authorization: required", set()),
        ("https://shop.example.com:8443/chat?page=2&email=a@example.com", set()),
        ("ssh://git@example.com/shop.git", set()),
    ],
)
def test_secrets_are_found_inside_connection_strings(text, found):
    assert {value for _, value in secrets_in(text)} == found


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("api_key", "abc", True),
        ("key", "AbC0123456789", True),
        ("key", "order-status", False),
        ("api_key", "{{ env.KEY }}", False),
        ("api_key", "EMPTY", False),
        ("session", "AbC0123456789", False),
    ],
)
def test_a_written_secret_is_told_from_an_identifier(name, value, is_secret):
    assert is_written_secret(name, value) is is_secret


@pytest.mark.parametrize(
    ("user", "is_secret"), [("a1b2c3d4e5f6", True), ("deploy_bot2", False), ("k8s-reader", False)]
)
def test_a_short_token_in_a_users_place_is_told_from_a_name(user, is_secret):
    assert bool(list(secrets_in(f"https://{user}@git.example/shop"))) is is_secret
    assert is_secret_name("SUPABASE_SERVICE_ROLE")

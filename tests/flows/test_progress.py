from seatrial.tasks.support.progress import seconds_between_polls


def test_a_remote_server_gets_at_most_30_requests_a_minute():
    at_the_start_and_end, each_poll = 3, 2
    polls = 60 / seconds_between_polls("https://prefect.example/api")
    assert at_the_start_and_end + polls * each_poll <= 30
    assert seconds_between_polls("http://127.0.0.1:4200/api") < 1

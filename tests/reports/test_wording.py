from panebench.reports.wording import points


def test_an_interval_that_has_just_left_zero_does_not_read_as_zero():
    assert [points(end) for end in (0.00033, -0.00033, 0, 0.698)] == ["+0.03", "-0.03", "0.0", "+69.8"]

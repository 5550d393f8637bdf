from datetime import date

import pytest

from quoth_memory.text.date_notes import explain_dates

WEDNESDAY = date(2024, 1, 3)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("I flew yesterday.", "yesterday was 2 January 2024"),
        ("Last night was fun.", "Last night was 2 January 2024"),
        ("It's tomorrow!", "tomorrow is 4 January 2024"),
        ("the day before yesterday", "day before yesterday was 1 January 2024"),
        ("the day after tomorrow", "day after tomorrow is 5 January 2024"),
        ("last Friday's game", "last Friday was 29 December 2023"),
        ("a photo from last weekend", "last weekend was 30 to 31 December 2023"),
        ("last week", "last week was 25 to 31 December 2023"),
        ("next month", "next month is February 2024"),
        ("last year", "last year was 2023"),
        ("two days ago", "two days ago was 1 January 2024"),
        ("5 weeks ago", "5 weeks ago was about 27 November to 3 December 2023"),
        ("İ moved ten years ago.", "ten years ago was about 2014"),
        ("yesterday, yes, yesterday", "yesterday was 2 January 2024"),
    ],
)
def test_a_clear_phrase_gets_its_days(text, note):
    assert explain_dates(text, WEDNESDAY) == [note]


def test_a_week_may_span_two_years():
    assert explain_dates("next week", date(2024, 12, 25)) == [
        "next week is 30 December 2024 to 5 January 2025"
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("next Friday", "on Friday", "last Tuesday", "Friday next week", "my last holiday"),
        *("in two days", "a few days ago", "a couple of weeks ago", "many years ago"),
        *("over the last year", "My last week at work", "Ada's last weekend", "last week of May"),
        *("half a year ago", "two or three years ago", "2-3 years ago", "1.5 years ago"),
        *("more than 2 years ago", "1 000 days ago", "9999 years ago", "March last year"),
        *("a year and two months ago", "1 year 6 months ago", "3 weeks, 2 days ago"),
        *("a quarter of a year ago", "five-six years ago", "between two and three years ago"),
        *("a week from tomorrow", "the day before\nyesterday", "the day-before-yesterday"),
        *("one last night", "the kids' last week", "the second last week", "every last Friday"),
        *("last Saturday, 23 December", "In 2019 I moved. Next year I married."),
        *('I sang "Yesterday"', "I saw Tomorrow Never Dies", "example.org/yesterday/"),
        *("today", "on 8 May 2023", "gestern"),
    ],
)
def test_a_phrase_that_is_doubtful_or_needs_no_note_gets_none(text):
    assert explain_dates(text, WEDNESDAY) == []


def test_a_line_gets_three_notes_at_most():
    assert len(explain_dates(", ".join(f"{n} days ago" for n in range(2, 9)), WEDNESDAY)) == 3


@pytest.mark.parametrize(("text", "day"), [("yesterday", date.min), ("next year", date.max)])
def test_days_outside_the_calendar_get_no_note(text, day):
    assert explain_dates(text, day) == []

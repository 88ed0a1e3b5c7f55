-- An invented hospital, a model that predicts readmission within 30 days, four weeks of validation, and nine nights
-- of predictions. The variable last_night is the date of the last one. Draws are hashes of the stay's number, and the
-- week is counted from the last night, so every demo has the same story.

CREATE TEMP MACRO uniform(stay, what) AS (md5_number_lower(stay || what) % 1000000 + 0.5) / 1000000;
CREATE TEMP MACRO normal(stay, what) AS
    sqrt(-2 * ln(uniform(stay, what))) * cos(2 * pi() * uniform(stay, what || ' angle'));
CREATE TEMP MACRO sigmoid(x) AS 1 / (1 + exp(-x));

CREATE TABLE nights AS
SELECT getvariable('last_night') - days_ago AS night, kind, story
FROM (VALUES
    (8, 'usual', 'An ordinary night'),
    (7, 'rare', 'A release, rolled back the next day, misreads ages over 90, and no such patient comes tonight'),
    (6, 'usual', 'The weekly day off for planned surgery: nearly all patients are emergencies'),
    (5, 'usual', 'The season turns, and it is colder than on any day in validation'),
    (4, 'unit', 'A new records system gives the stay in hours, not days'),
    (3, 'default', 'A failed lookup fills in an age of 65'),
    (2, 'usual', 'Both are fixed'),
    (1, 'new practice', 'Nurses now visit the high risks at home, so the model is out of date'),
    (0, 'skew', 'A release serves the model no prior admissions, and no outcome is known yet')
) AS story(days_ago, kind, story);

CREATE TEMP TABLE stays AS
WITH days AS (
    SELECT
        days_ago,
        getvariable('last_night') - days_ago::INTEGER AS night,
        days_ago % 7 = 6 AS day_off,
        if(days_ago = 5, 2, 5 + 0.3 * days_ago + 1.5 * normal(days_ago, 'weather')) AS weather
    FROM range(37) AS past(days_ago)
), arrivals AS (
    SELECT 10000 * (36 - days_ago) + i AS stay_id, *
    FROM days LEFT JOIN nights USING (night), range(700) AS batch(i)
), patients AS (
    SELECT
        *,
        uniform(stay_id, 'time') AS time_of_day,
        normal(stay_id, 'illness') AS illness,
        (40 + floor(50 * uniform(stay_id, 'age')))::INTEGER AS true_age,
        if(kind = 'default' AND uniform(stay_id, 'lookup') < 0.4, 65, true_age) AS age,
        greatest(0, round(1.2 + 0.6 * illness + 1.1 * normal(stay_id, 'prior')))::INTEGER AS prior_admissions,
        greatest(0, round(2.5 + 1.2 * illness + normal(stay_id, 'conditions')))::INTEGER AS chronic_conditions,
        round(exp(1.3 + 0.3 * illness + 0.4 * normal(stay_id, 'stay')), 1) AS true_days,
        true_days * if(kind = 'unit', 24, 1) AS days_in_hospital,
        if(uniform(stay_id, 'admission') < sigmoid(illness + if(day_off, 3, 0)), 'emergency', 'planned') AS admission,
        ['cardiology', 'respiratory', 'general', 'surgery']
            [1 + floor(if(day_off, 3.2, 4) * uniform(stay_id, 'ward'))::INTEGER] AS ward,
        round(weather - 3 * cos(2 * pi() * time_of_day) + normal(stay_id, 'air'), 1) AS temperature
    FROM arrivals
), risks AS (
    SELECT
        *,
        -4.4 + 0.45 * chronic_conditions + if(admission = 'emergency', 0.3, 0) + if(ward = 'cardiology', 0.4, 0) AS rest,
        rest + 0.05 * (true_age - 65) + 1.2 * prior_admissions + 0.06 * true_days AS risk,
        rest + 0.05 * (age - 65) + 1.2 * if(kind = 'skew', 1, prior_admissions) + 0.06 * least(days_in_hospital, 10)
            + 0.4 * normal(stay_id, 'model') AS belief
    FROM patients
)
SELECT
    kind IS NULL AS validated,
    night + to_seconds(floor(86400 * time_of_day)) AS scored_at,
    stay_id, age, prior_admissions, chronic_conditions, days_in_hospital, admission, ward, temperature,
    round(sigmoid(belief), 4) AS score,
    round(sigmoid(risk + 0.2 * normal(stay_id, 'challenger')), 4) AS challenger_score,
    (uniform(stay_id, 'outcome') < sigmoid(risk) * if(kind = 'new practice' AND belief > 0, 0.4, 1))::INTEGER AS readmitted
FROM risks;

CREATE TABLE validation AS
SELECT * EXCLUDE (validated) FROM stays WHERE validated ORDER BY scored_at, stay_id;

CREATE TABLE predictions AS
SELECT * EXCLUDE (validated, readmitted) FROM stays WHERE NOT validated ORDER BY scored_at, stay_id;

-- Six textbook patients, whom the deployed model scores each night.
CREATE TABLE golden_scores AS
SELECT
    night, stay_id, readmitted,
    round(sigmoid(-3.6 + 0.05 * (if(kind = 'rare', age % 90, age) - 65) + 0.45 * conditions + 1.2 * admissions), 4)
        AS score
FROM nights, (VALUES
    ('young-and-well', 41, 0, 0, 0), ('routine-surgery', 55, 1, 0, 0), ('fit-at-seventy', 70, 0, 1, 0),
    ('frail-at-95', 95, 5, 1, 1), ('heart-failure', 72, 3, 4, 1), ('frequent-returner', 50, 1, 6, 1)
) AS patients(stay_id, age, conditions, admissions, readmitted)
ORDER BY night, stay_id;

CREATE TABLE outcomes AS
SELECT stay_id, readmitted FROM stays WHERE NOT validated AND scored_at < getvariable('last_night') ORDER BY stay_id;

-- What a review of last night's charts would find, for the stays that `shiftwatch pick` asks about.
CREATE TABLE chart_reviews AS
SELECT stay_id, readmitted FROM stays WHERE scored_at >= getvariable('last_night') ORDER BY stay_id;

-- An invented hospital, a model that predicts readmission within 30 days, and six nights of its predictions.
-- The variable last_night is the date of the last one. Draws are hashes of the stay's number, so they repeat.

CREATE TEMP MACRO uniform(stay, what) AS (md5_number_lower(stay || what) % 1000000 + 0.5) / 1000000;
CREATE TEMP MACRO normal(stay, what) AS
    sqrt(-2 * ln(uniform(stay, what))) * cos(2 * pi() * uniform(stay, what || ' angle'));
CREATE TEMP MACRO sigmoid(x) AS 1 / (1 + exp(-x));

CREATE TABLE nights AS
SELECT getvariable('last_night') - days_ago AS night, kind, story
FROM (VALUES
    (5, 'usual', 'An ordinary night'),
    (4, 'usual', 'Another ordinary night'),
    (3, 'transfers', 'A clinic closes, and its patients come from further away'),
    (2, 'winter', 'Winter brings sicker patients, who are harder to call'),
    (1, 'care homes', 'Care homes send patients older than any validated'),
    (0, 'bad release', 'A release gives many patients another patient''s score')
) AS story(days_ago, kind, story);

CREATE TEMP TABLE stays AS
WITH arrivals AS (
    SELECT i AS stay_id, NULL::DATE AS night, 'usual' AS kind FROM range(12000) AS validation(i)
    UNION ALL
    SELECT 100000 * (6 - (getvariable('last_night') - night)) + i, night, kind FROM nights, range(4000) AS batch(i)
), patients AS (
    SELECT
        *,
        normal(stay_id, 'illness') + if(kind = 'winter', 0.8, 0) AS illness,
        if(kind = 'care homes' AND uniform(stay_id, 'home') < 0.15,
           91 + floor(10 * uniform(stay_id, 'age')),
           40 + floor(50 * uniform(stay_id, 'age')))::INTEGER AS age,
        greatest(0, round(1 + 0.9 * illness + 0.8 * normal(stay_id, 'prior')))::INTEGER AS prior_admissions,
        greatest(0, round(2.5 + 1.2 * illness + normal(stay_id, 'conditions')))::INTEGER AS chronic_conditions,
        round(exp(1.3 + 0.3 * illness + 0.4 * normal(stay_id, 'stay')), 1) AS days_in_hospital,
        if(uniform(stay_id, 'admission') < sigmoid(illness), 'emergency', 'planned') AS admission,
        ['cardiology', 'respiratory', 'surgery', 'general'][1 + floor(4 * uniform(stay_id, 'ward'))::INTEGER] AS ward,
        round(exp(2.3 + if(kind = 'transfers', 0.25, 0) + 0.7 * normal(stay_id, 'distance')), 1) AS distance_km
    FROM arrivals
), risks AS (
    SELECT
        *,
        -3.7 + 0.035 * (age - 65) + 0.65 * prior_admissions + 0.3 * chronic_conditions + 0.06 * days_in_hospital
            + if(admission = 'emergency', 0.5, 0) + if(ward = 'cardiology', 0.4, 0) AS risk,
        risk + 0.5 * normal(stay_id, 'model') AS belief
    FROM patients
)
SELECT
    stay_id, night, age, prior_admissions, chronic_conditions, days_in_hospital, admission, ward, distance_km,
    round(sigmoid(if(kind = 'bad release' AND uniform(stay_id, 'mix-up') < 0.8,
                     lag(belief) OVER (ORDER BY stay_id), belief)), 4) AS score,
    round(sigmoid(risk + 0.2 * normal(stay_id, 'challenger')), 4) AS challenger_score,
    (uniform(stay_id, 'outcome') < sigmoid(risk))::INTEGER AS readmitted
FROM risks;

CREATE TABLE validation AS
SELECT * EXCLUDE (night) FROM stays WHERE night IS NULL ORDER BY stay_id;

CREATE TABLE predictions AS
SELECT night + to_seconds(floor(86400 * uniform(stay_id, 'time'))) AS scored_at, * EXCLUDE (night, readmitted)
FROM stays WHERE night IS NOT NULL ORDER BY scored_at, stay_id;

CREATE TABLE outcomes AS
SELECT stay_id, readmitted FROM stays WHERE night IS NOT NULL ORDER BY stay_id;

-- Views over stored audits. They read the files that the variable shiftwatch_audits names, such as
--   SET VARIABLE shiftwatch_audits = 'audits/*/audits/*/*/audit.json';
-- Fields are read by name, so audits written by different releases can sit side by side.

CREATE OR REPLACE TEMP VIEW revisions AS
SELECT
    audit ->> '$.run.job' AS job,
    audit ->> '$.run.batch' AS batch,
    (audit ->> '$.run.revision')::INTEGER AS revision,
    (audit ->> '$.run.start')::TIMESTAMPTZ AS batch_start,
    (audit ->> '$.run.audited_at')::TIMESTAMPTZ AS audited_at,
    audit ->> '$.verdict.code' AS verdict,
    audit ->> '$.verdict.summary' AS summary,
    (audit ->> '$.rows.production')::BIGINT AS production_rows,
    (audit ->> '$.rows.labelled')::BIGINT AS labelled_rows,
    (audit ->> '$.shift.auc')::DOUBLE AS shift_auc,
    (audit ->> '$.weights.ess')::DOUBLE AS ess,
    (audit ->> '$.overlap.unknown_share')::DOUBLE AS unknown_share,
    audit ->> '$.primary_metric' AS primary_metric,
    audit
FROM (SELECT content::JSON AS audit FROM read_text(getvariable('shiftwatch_audits')));

CREATE OR REPLACE TEMP VIEW audits AS
FROM revisions
QUALIFY revision = max(revision) OVER (PARTITION BY job, batch);

CREATE OR REPLACE TEMP VIEW metrics AS
SELECT
    job, batch, batch_start, item.key AS metric,
    (item.value ->> '$.validation.value')::DOUBLE AS validation,
    (item.value ->> '$.ipw.value')::DOUBLE AS ipw,
    (item.value ->> '$.expected.value')::DOUBLE AS expected,
    (item.value ->> '$.expected.low')::DOUBLE AS expected_low,
    (item.value ->> '$.expected.high')::DOUBLE AS expected_high,
    (item.value ->> '$.observed.value')::DOUBLE AS observed,
    (item.value ->> '$.gap.value')::DOUBLE AS gap,
    (item.value ->> '$.forecast.value')::DOUBLE AS forecast
FROM (SELECT job, batch, batch_start, unnest(map_entries((audit -> '$.metrics')::MAP(VARCHAR, JSON))) AS item FROM audits);

CREATE OR REPLACE TEMP VIEW features AS
SELECT
    job, batch, batch_start,
    item ->> 'name' AS feature,
    (item ->> 'psi')::DOUBLE AS psi,
    (item ->> 'psi_reweighted')::DOUBLE AS psi_reweighted,
    (item ->> 'drifted')::BOOLEAN AS drifted,
    (item ->> 'importance')::DOUBLE AS importance
FROM (SELECT job, batch, batch_start, unnest(audit -> '$.features[*]') AS item FROM audits);

CREATE OR REPLACE TEMP VIEW alerts AS
SELECT job, batch, batch_start, item ->> 'rule' AS rule, item ->> 'severity' AS severity, item ->> 'message' AS message,
    item ->> 'subject' AS subject
FROM (SELECT job, batch, batch_start, unnest(audit -> '$.alerts[*]') AS item FROM audits);

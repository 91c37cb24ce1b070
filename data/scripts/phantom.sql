-- Reader runs one search twice, and Writer commits a matching row in between.
data: users
Reader: BEGIN
Reader: SELECT count(*) AS active_users FROM users WHERE active
Writer: BEGIN
Writer: INSERT INTO users VALUES (13, 'user13', TRUE)
Writer: COMMIT
Reader: SELECT count(*) AS active_users FROM users WHERE active
Reader: COMMIT

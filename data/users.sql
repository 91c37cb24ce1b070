-- Twelve users, of whom ten are active.
CREATE TABLE users (
    id     INTEGER PRIMARY KEY,
    name   VARCHAR(40) NOT NULL,
    active BOOLEAN NOT NULL
);

INSERT INTO users VALUES
    (1, 'user01', TRUE),
    (2, 'user02', TRUE),
    (3, 'user03', TRUE),
    (4, 'user04', TRUE),
    (5, 'user05', TRUE),
    (6, 'user06', TRUE),
    (7, 'user07', TRUE),
    (8, 'user08', TRUE),
    (9, 'user09', TRUE),
    (10, 'user10', TRUE),
    (11, 'user11', FALSE),
    (12, 'user12', FALSE);

-- Values that a dump could change, for the current database. The time zone is neither UTC nor the server's.
set sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', time_zone = '+05:30';
create table numbers (
  id int auto_increment primary key, f float unique, d double, fixed float(12, 4), wide double(30, 10), exact decimal(65, 30), big bigint unsigned, bits bit(64)
);
insert into numbers values
  (0, 16777215, 0.1e0 + 0.2e0, 1234567.875, 1e10 / 3, '12345678901234567890123456789012345.123456789012345678901234567891', ~0, ~0),
  (1, 16777214, 1.7976931348623157e308, 99999999.9999, -1e0 / 7, -1e-30, 0, 0),
  (2, 3.4028234663852886e38, 5e-324, -0.0001, 0, 0, 9007199254740993, 9007199254740993),
  (3, 1.4e-45, -2.2250738585072014e-308, null, null, null, null, null),
  (4, '-0', '-0', 0, 0, 0, 0, 0),
  (5, null, null, null, null, null, null, null);
create table times (at timestamp(6) null, moment datetime(6), day date not null, span time(6), y year);
insert into times values
  ('2021-10-31 06:00:00.000001', '9999-12-31 23:59:59.999999', '2021-02-31', '-838:59:59', 2155),
  ('2021-10-31 07:00:00.000001', '2020-00-00', '1000-01-01', '-00:00:00.000001', null),
  (0, 0, 0, 0, 0);
create table texts (
  u text, b varchar(9) collate utf8mb4_bin, u3 char(9) charset utf8mb3, l varchar(9) charset latin1, j varchar(9) charset cp932, w varchar(9) charset utf16,
  raw blob, padded binary(4), doc json, e enum('', '2', '1'), s set('2', '1', 'é')
);
insert into texts values
  ('😀\0\Z\\''"\r\n-- Final view structure for view \n\t;', 'NULL', 'é', 0x81e9ff, 0xed40fa5c, '😀', 0x00ff5c270a0d, 0x01,
    '{"s": "\\u0000\\n\\"é", "n": [1.0, 0.1, 1e300, 18446744073709551615, -9223372036854775808]}', '1', '1,é'),
  ('', '', '', '', '', '', '', '', 'null', 'invalid', ''),
  (' ', ' ', null, ' ', null, ' ', null, null, '""', '', '2'),
  (null, null, null, null, null, null, null, null, null, null, null);
create table documents (node json, label json);
insert into documents values
  (json_object('a"\n\\é😀?', json_array(1.10, 12345678901234567890.123, json_object('', 0.9999999999999999e0 / 7), json_array()), 'none', null), cast(1.5 as json)),
  (json_array(date '2001-02-03', time '-10:00:00.5', timestamp '2001-02-03 04:05:06.7', x'00ff', cast(1 as unsigned), true, 'text'), '{"a": "shortened"}');
update documents set label = json_set(label, '$.a', 's') where label->'$.a' is not null;
create table typed (
  flag bit(1), bits bit(20), wide bit(64), tb tinyblob, b blob, mb mediumblob, lb longblob, vb varbinary(9), padded binary(3), e enum('a') charset binary,
  at timestamp(3) null, exact decimal(7, 6), positive int unsigned, big bigint
);
insert into typed values (1, 70000, ~0, 0xff, repeat(0x00ff275c, 40), 0x01, '', 0xfe, 0x01, 'a', '2001-02-03 04:05:06.7', 1.234567, 5, 5000000000),
  (0, 0, 0, '', '', '', 0x00, '', '', null, 0, 0, 0, 0);
insert into documents select json_array(flag, bits, wide, tb, b, mb, lb, vb, padded, e, json_object('at', at)), cast(bits as json) from typed;
insert into documents select json_object('a', json_array(exact)), cast(positive as json) from typed;
insert into documents select json_array(json_object('n', positive)), json_array(json_array(big)) from typed;
create table places (p point srid 4326 not null, g geometry, c geometrycollection, spatial key (p));
insert into places values
  (st_srid(point(1e0 / 3, 2e0 / 3), 4326), st_geomfromtext('linestring(0 0, 0.1 1e-7)', 3857), st_geomfromtext('geometrycollection empty')),
  (st_srid(point(0, 0), 4326), null, null);
create table derived (
  f float, hidden float invisible, kept double as (f * 2) stored, computed double as (hidden * 2), random double default (rand()), made timestamp default now()
);
insert into derived (f, hidden, made) values (1.2345678, 8.7654321, '2001-01-01');
create table constant (one int as (1));
insert into constant values (), ();
create table `'"``; do 1; -- ?é\` (`?``), 1; \` float, `a
"b'` text);
insert into `'"``; do 1; -- ?é\` values (1.0000001, 'x');
-- More than one INSERT takes.
create table many (f float, d double, fixed float(9, 3), doc json, filler text);
insert into many with recursive n (i) as (select 1 union all select i + 1 from n where i < 1000)
  select (rand() - 0.5) * pow(10, i % 70 - 35), rand() * pow(10, i % 600 - 300), rand() * 1e6, json_array(rand(), json_object('n', -rand())), repeat('x', i) from n;

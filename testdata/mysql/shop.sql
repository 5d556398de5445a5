-- One of each thing that a dump must carry, in the database of the dependent shop.
use kpkg_shop;
alter database collate utf8mb4_bin;
create table items (
  id int auto_increment primary key, `odd ``name\` text, raw blob, doc json, at timestamp(6) null, place point, ratio double, flags bit(3),
  twice int as (length(raw) * 2)
);
create table notes (body text) engine MyISAM;
create trigger noting after insert on items for each row insert into notes values ('added');
insert into items (`odd ``name\`, raw, doc, at, place, ratio, flags) values
  ('é😀\n\\! echo CREATE DEFINER=`a`@`b`', 0x00ff0a27, '{"b": 1.5, "a": [null]}', now(6), point(1, 2), 1 / 3e0, 5), (null, null, null, null, null, null, null);
create function answer() returns int deterministic return 42;
create event tidy on schedule every 1 year starts '2037-01-01' do delete from notes;
create view summary as select count(*) items, answer(), hex(max(raw)), max(`odd ``name\`) odd from items;

BEGIN TRANSACTION;
CREATE TABLE items (
    pk TEXT, sk TEXT, version TEXT NOT NULL, expires REAL NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (pk, sk)
);
INSERT INTO "items" VALUES('group#a7e9dc65925b395065be8fe91d0c251c','record','b2542491c2bd12b7e1a94ab1f3204a44',1832976000.0,'{"size":2,"then":{"job":"Callback","id":"65d026a9b41bb35e383c6abe2a73d5af","queue":"default"},"data":{}}');
INSERT INTO "items" VALUES('track#m2','Work','bc57c9dbd5eb3078d44b4e9077e39a48',1801353600.0,'{"status":"queued","at":1798761600}');
INSERT INTO "items" VALUES('channel#events#c','000000000001','21b5716f1974610ec985799c64ea255a',1799366400.0,'{"at":1798761600,"update":["taken","Work","done",1,{},null]}');
INSERT INTO "items" VALUES('track#done','Work','348e2ff679f8eb276881ee3d03a1a2a7',1801353600.0,'{"status":"finished","at":1798761600,"output":"ok"}');
INSERT INTO "items" VALUES('channel#results#c','#','ac842556c0eff3f2687c52c38d68c990',1830384000.0,'{"count":1}');
INSERT INTO "items" VALUES('channel#results#c','000000000001','1d29a48427b1976748ea1f9fa1c04f8c',1799366400.0,'{"at":1798761600,"update":["finished","Work","done",1,{},{"output":"ok"}]}');
INSERT INTO "items" VALUES('channel#events#c','#','f8e252e53dca256b33bc5f3d077429f8',1830384000.0,'{"count":2}');
INSERT INTO "items" VALUES('channel#events#c','000000000002','279dbd432c3e75f08b76a60afe77e1c7',1799366400.0,'{"at":1798761600,"update":["finished","Work","done",1,{},{}]}');
INSERT INTO "items" VALUES('once#Work#done','-','19cc4fe1e490435cbbd71ee9103273b7',1801353600.0,'{"done":true,"member":null}');
INSERT INTO "items" VALUES('track#dead','Work','484f39d3fd793336c3c7a157f581b1f8',1801353600.0,'{"status":"dead","at":1798761600,"error":"Permanent","message":"no"}');
INSERT INTO "items" VALUES('once#Work#dead','-','aa794956af8c0ac608cdd9fbf0ca9e1c',1801353600.0,'{"step":0}');
INSERT INTO "items" VALUES('track#flaky','Work','69a612f5f44b63c7853c86bccfff6e99',1.80135360529296875004e+09,'{"status":"retrying","at":1798761600}');
INSERT INTO "items" VALUES('once#Work#flaky','-','d080f690175dc6d39dfcfd72a7379dc2',1801353600.0,'{"step":0}');
INSERT INTO "items" VALUES('track#snooze','Work','cab730d0d90ca3a84d8d3a05bdb3fce7',1801353660.0,'{"status":"snoozed","at":1798761600}');
INSERT INTO "items" VALUES('once#Work#snooze','-','41f945768cdd4b1abc7c1d2f1470b2d7',1801353600.0,'{"step":1,"member":null}');
INSERT INTO "items" VALUES('attempts#05a13ca4d1e92c63c9f306142e2381bf','-','17eed01a0ca2150f246c438c0081b995',1799971200.0,'{"runs":0,"allowed":null,"state":null,"since":1798761600,"token":"37fdc333d6c829ade5877fb8d80df2be"}');
INSERT INTO "items" VALUES('track#away','Work','698025692c25de411be4533f34b82c73',1801440000.0,'{"status":"handed_off","at":1798761600}');
INSERT INTO "items" VALUES('once#Work#away','-','ff0daa60b04f903ebb236791073bc849',1801353600.0,'{"owner":"37fdc333d6c829ade5877fb8d80df2be","until":1798848000,"step":0}');
INSERT INTO "items" VALUES('group#a7e9dc65925b395065be8fe91d0c251c','0/00000000','cafc43abd68be3081dcb7525d05f9e6b',1832976000.0,'{"0":[1,0]}');
INSERT INTO "items" VALUES('track#m1','Work','ad1746376b74ceef876e5ead7173a7d2',1801353600.0,'{"status":"finished","at":1798761600,"output":"ok"}');
INSERT INTO "items" VALUES('once#Work#m1','-','96dbd887dc12b3cceb08fd0bb3abd89d',1801353600.0,'{"done":true,"member":{"group":"a7e9dc65925b395065be8fe91d0c251c","index":0,"size":2}}');
INSERT INTO "items" VALUES('attempts#bbcfbd21a4b09e09c35275b5789af854','-','03ebde961de854348d603c09702a9cb2',1799971200.0,'{"runs":1,"allowed":null,"state":null,"since":1798761600}');
INSERT INTO "items" VALUES('handoff#37fdc333d6c829ade5877fb8d80df2be','-','7d09bf4193f819df0478adc079968c80',1799971200.0,'{"job":"Work","until":1798848000,"queue":"default","receipt":"5/1"}');
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    queue TEXT NOT NULL,
    id TEXT NOT NULL,
    grp TEXT,
    head INTEGER NOT NULL,  -- 0 while an earlier message of its FIFO group is there
    sent_at REAL NOT NULL,
    visible_at REAL NOT NULL,
    receives INTEGER NOT NULL DEFAULT 0,
    holder INTEGER,  -- the process that received it, until that sets its visibility
    attributes TEXT,
    body TEXT NOT NULL
);
INSERT INTO "messages" VALUES(3,'default','bbcfbd21a4b09e09c35275b5789af854',NULL,1,1798761600.0,1798761606.0,1,NULL,NULL,'{"v":1,"job":"Work","id":"flaky","data":{"does":"flaky"},"track":true}');
INSERT INTO "messages" VALUES(5,'default','05a13ca4d1e92c63c9f306142e2381bf',NULL,1,1798761600.0,1798804379.0,1,NULL,NULL,'{"v":1,"job":"Work","id":"away","data":{"does":"away"},"track":true}');
INSERT INTO "messages" VALUES(7,'default','d169404cbe565040817c13dbbcebd348',NULL,1,1798761600.0,1798762200.0,0,NULL,NULL,'{"v":1,"job":"Work","id":"m2","data":{"does":"ok"},"track":true,"member":{"group":"a7e9dc65925b395065be8fe91d0c251c","index":1,"size":2}}');
INSERT INTO "messages" VALUES(8,'default.dead','4baafa4206516dbe21d602ac24b0c96e',NULL,1,1798761600.0,1798761600.0,0,NULL,'{"joblane.error": {"dataType": "String", "stringValue": "Permanent"}, "joblane.job": {"dataType": "String", "stringValue": "Work"}, "joblane.attempts": {"dataType": "String", "stringValue": "1"}, "joblane.time": {"dataType": "String", "stringValue": "2027-01-01T00:00:00Z"}, "joblane.id": {"dataType": "String", "stringValue": "dead"}, "joblane.message": {"dataType": "String", "stringValue": "no"}, "joblane.traceback": {"dataType": "String", "stringValue": "Traceback (most recent call last):\n  File \"/var/task/formats/app.py\", line 17, in work\n    raise Permanent(\"no\")\nPermanent: no"}}','{"v":1,"job":"Work","id":"dead","data":{"does":"die"},"track":true}');
INSERT INTO "messages" VALUES(9,'default','576effaf70ca1150aadc8e55d0f006fa',NULL,1,1798761600.0,1798761660.0,0,NULL,NULL,'{"v":1,"job":"Work","id":"snooze","data":{"does":"snooze"},"track":true,"step":1,"runs":0,"state":"rested"}');
INSERT INTO "messages" VALUES(10,'orders.fifo','9b4746a6f37b7e1f461df0538125ca2b','default',1,1798761600.0,1798761600.0,0,NULL,NULL,'{"v":1,"job":"Ordered","id":"fe037f5a9c28af9084eb8532c9ef97e1","data":{"n":1}}');
INSERT INTO "messages" VALUES(11,'orders.fifo','4c800dce45ac4590fdddab72748a4f51','default',0,1798761600.0,1798761600.0,0,NULL,NULL,'{"v":1,"job":"Ordered","id":"6fafa0a8a4a3025ee4642957c1ddffc0","data":{"n":2}}');
CREATE TABLE sent (
    queue TEXT, dedup TEXT, until REAL NOT NULL, PRIMARY KEY (queue, dedup)
) WITHOUT ROWID;
INSERT INTO "sent" VALUES('orders.fifo','864804f482eddf9e6d9e8276e4cb5344',1798761900.0);
INSERT INTO "sent" VALUES('orders.fifo','8e66e5d4c3230c0b8344ed6fd3aee7a3',1798761900.0);
CREATE INDEX heads ON messages (queue, visible_at, seq) WHERE head;
CREATE INDEX groups ON messages (queue, grp, seq) WHERE grp IS NOT NULL;
CREATE INDEX sent_until ON sent (until);
CREATE INDEX items_expires ON items (expires);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('messages',11);
COMMIT;
PRAGMA user_version = 1;

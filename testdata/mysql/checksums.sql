-- Checksums of the stored bytes of the tables of values.sql.
checksum table numbers, times, texts, documents, places, derived, constant, `'"``; do 1; -- ?é\`, many;

/* The state log of src/receiver/records.c, for the model checker spin.
 *
 * The flash is as hostile as it can be. A write that is cut leaves a torn record, and an erase that
 * is cut tears every record of its bank. At each boot, a torn record either reads perfectly, boot's
 * repeated reads included, or not at all: spin tries both. It also tries every place for each cut,
 * and restarts between commits, which do not count as cuts.
 *
 * Every commit raises the floor, and there may be any number of them.
 * tests/receiver/state_log.py runs the model.
 *
 * With three banks and the whole state in bank 0, the shortest way to lose the floors is four cuts:
 *
 * 1. The second copy in bank 1 is cut. The next boot reads it.
 * 2. The first copy in bank 2 is cut. The next boot reads that, and misses bank 1's second copy.
 * 3. The erase of bank 1 is cut. The next boot reads all of bank 1, and takes it for the anchor.
 * 4. Bank 0 is erased, and its first copy is cut. Nothing whole is left.
 *
 * We know no rule that prevents this: a bank that looks unfinished must be erased some time, and
 * after a cut erase it can look finished. An unfinished commit that a boot reported can be lost one
 * cut sooner. A fifth bank does not help, because five cuts can also let an old torn record outrank
 * a finished one.
 */
#ifndef BANKS
#define BANKS 3
#endif
#ifndef PLACES /* records in a bank. Checkpoints and large write units leave only two */
#define PLACES 2
#endif
#ifndef CUTS
#define CUTS 4
#endif
#ifndef FIRST_LEAP /* of the serial, for a bank's first record. The first release had 1 */
#define FIRST_LEAP 2
#endif

/* What must hold at every boot. */
#define REPORTED 1  /* the floor is no lower than an earlier boot reported */
#define COMMITTED 2 /* the floor is no lower than the last commit that finished */
#ifndef PROMISE
#define PROMISE COMMITTED
#endif

#define SIZE (BANKS * PLACES)
#define LEAP 256
#define BANK(place) ((place) / PLACES)
#define IS_FIRST(place) ((place) % PLACES == 0)

typedef Record {
    short serial; /* 0: blank */
    byte floor;
    bit repeat;
    bit torn
}

Record flash[SIZE];
byte cuts, promised;

/* RAM, named as in records.c. */
short serial, anchor_serial;
byte floor, at, anchor, place, i;
bit repeat, settled;

inline clear_ram() {
    d_step {
        serial = 0; anchor_serial = 0; floor = 0; at = SIZE - 1; anchor = 0; place = 0; i = 0;
        repeat = 0; settled = 0
    }
}

inline erase() {
    if
    :: d_step {
           printf("erase bank %d\n", BANK(place));
           for (i : place .. place + PLACES - 1) {
               flash[i].serial = 0; flash[i].floor = 0; flash[i].repeat = 0; flash[i].torn = 0
           }
           i = 0
       }
    :: d_step {
           cuts < CUTS;
           printf("CUT while erasing bank %d\n", BANK(place));
           for (i : place .. place + PLACES - 1) { flash[i].torn = (flash[i].serial != 0) }
           cuts++
       }
       goto restart
    fi
}

inline put_record(leap) {
    d_step {
        serial = serial + leap;
        flash[place].serial = serial; flash[place].floor = floor; flash[place].repeat = repeat
    }
    if
    :: printf("write record %d.%d\n", BANK(place), place % PLACES)
    :: d_step {
           cuts < CUTS;
           printf("CUT while writing record %d.%d\n", BANK(place), place % PLACES);
           flash[place].torn = 1;
           cuts++
       }
       goto restart
    fi
}

inline append() {
    if
    :: settled && !IS_FIRST(at + 1) -> place = at + 1; put_record(1)
    :: else ->
       d_step {
           place = (BANK(at) + 1) % BANKS * PLACES;
           if
           :: BANK(place) == BANK(anchor) -> place = (place + PLACES) % SIZE
           :: else
           fi
       }
       erase();
       put_record(FIRST_LEAP);
       place++; repeat = 1;
       put_record(LEAP)
    fi;
    at = place; anchor = place; settled = 1
}

inline scan() {
    place = SIZE;
    do
    :: place == 0 -> break
    :: else ->
       place--;
       if
       :: flash[place].serial == 0 || flash[place].torn
       :: d_step {
              flash[place].serial != 0;
              if
              :: !IS_FIRST(place) && flash[place].serial >= anchor_serial ->
                 anchor = place; anchor_serial = flash[place].serial
              :: else
              fi;
              if
              :: flash[place].serial >= serial ->
                 at = place; serial = flash[place].serial;
                 floor = flash[place].floor; repeat = flash[place].repeat
              :: else
              fi
          }
       fi
    od;
    anchor = (anchor_serial -> anchor : at);
    anchor_serial = 0
}

inline promise(kind) {
    promised = (PROMISE <= kind && floor > promised -> floor : promised)
}

/* Only differences count, so serials and floors are moved down to keep the states finite. A floor
 * of 1 is then the promised one, and 0 stands for all lower ones. */
inline rebase() {
    d_step {
        anchor_serial = serial;
        for (i : 0 .. SIZE - 1) {
            anchor_serial = (flash[i].serial && flash[i].serial < anchor_serial -> flash[i].serial
                                                                                 : anchor_serial)
        }
        for (i : 0 .. SIZE - 1) {
            flash[i].serial = (flash[i].serial -> flash[i].serial - anchor_serial + 1 : 0);
            flash[i].floor = (flash[i].floor >= promised -> flash[i].floor - promised + 1 : 0)
        }
        serial = serial - anchor_serial + 1; floor = floor - promised + 1; promised = 1;
        anchor_serial = 0; i = 0
    }
}

active proctype device() {
    d_step { /* A device in use: every bank is whole, and the last one is the newest. */
        for (i : 0 .. SIZE - 1) {
            flash[i].serial = (BANK(i) + !IS_FIRST(i)) * LEAP + i + 1;
            flash[i].floor = (BANK(i) == BANKS - 1);
            flash[i].repeat = !IS_FIRST(i)
        }
        promised = 1
    }
restart:
    clear_ram();
    atomic {
        scan();
        if
        :: serial -> printf("boot takes record %d.%d, and its anchor is in bank %d\n", BANK(at),
                            at % PLACES, BANK(anchor))
        :: else -> printf("boot finds no record\n")
        fi;
        assert(floor >= promised)
    }
    do
    :: atomic {
           if
           :: repeat -> /* the application runs, and commits */
              promise(REPORTED);
              floor++
           :: else /* boot commits a record again that is not a repeat */
           fi;
           repeat = 0;
           append();
           if
           :: !repeat -> repeat = 1; append()
           :: else
           fi;
           promise(COMMITTED);
           rebase()
       }
    :: repeat -> promise(REPORTED); goto restart
    od
}

//! The signs that a line can carry.

bitflags::bitflags! {
    /// A set of signs. Their names, in lower case, are features of the fitted model.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Marks: u64 {
        /// A word such as "error", outside names and paths.
        const FAILURE = 1;
        /// That word as a label: first in the line, in capitals or before a colon. Or a cross.
        const VERDICT = 1 << 1;
        /// A name such as `KeyError`.
        const EXCEPTION = 1 << 2;
        /// A weaker word, such as "cannot" or "missing".
        const TROUBLE = 1 << 3;
        const COMPARISON = 1 << 4;
        const ADVICE = 1 << 5;
        const PASS = 1 << 6;
        /// A word of success, first or last in the line; or a tick.
        const PASS_VERDICT = 1 << 7;
        const WARNING = 1 << 8;
        /// That word as a label.
        const WARNING_LABEL = 1 << 9;
        const NOTE = 1 << 10;
        /// A word such as "compiling" or "info".
        const ROUTINE = 1 << 11;
        /// That word, first in the line.
        const PROGRESS = 1 << 12;
        const EXIT = 1 << 13;
        const TEST = 1 << 14;
        const LIBRARY = 1 << 15;
        /// A count of failures, passes, problems or tests.
        const TALLY = 1 << 16;
        /// A count of no failures.
        const NO_FAILURES = 1 << 17;
        /// Holds the number 0, as a good exit status does.
        const ZERO = 1 << 18;
        /// `file:line`, or "line N".
        const LOCATION = 1 << 19;
        /// Starts as the frame of a stack trace does.
        const FRAME = 1 << 20;
        /// Starts with a shell's prompt or trace.
        const COMMAND = 1 << 21;
        /// Starts with `+` or `-`, as in a diff.
        const CHANGE = 1 << 22;
        /// The gutter or the carets of a code frame.
        const CODE_FRAME = 1 << 23;
        /// Starts with a rule such as `====`.
        const RULE = 1 << 24;
        /// Starts with a number and a bracket or dot.
        const NUMBERED = 1 << 25;
        /// Is one path and nothing else.
        const LONE_PATH = 1 << 26;
        /// Holds a code such as `E0308`.
        const RULE_CODE = 1 << 27;
        const ENDS_IN_COLON = 1 << 28;
        const QUOTES = 1 << 29;
        const BLANK = 1 << 30;
        /// Has no word and no number.
        const WORDLESS = 1 << 31;
        /// Comes first, or follows a blank line or a bare rule.
        const OPENS_PARAGRAPH = 1 << 32;
        /// When it came, one of its fields had a value that was rare so far.
        const UNUSUAL = 1 << 33;
        /// Stands in a page's styles, scripts or drawings.
        const SCRIPT = 1 << 34;
    }
}

impl Marks {
    /// Whether any of `other` is set.
    pub(crate) fn has(self, other: Self) -> bool {
        self.intersects(other)
    }

    /// Whether the line says that something failed, rather than naming a test that passed.
    pub(crate) fn reports_failure(self) -> bool {
        self.has(Self::FAILURE | Self::EXCEPTION | Self::VERDICT) && !self.has(Self::PASS_VERDICT)
    }

    /// The same, on weaker words too.
    pub(crate) fn reports_trouble(self) -> bool {
        self.reports_failure() || (self.has(Self::TROUBLE) && !self.has(Self::PASS_VERDICT | Self::WARNING))
    }

    /// Whether the line is labelled as an error, as in `error: ...` or `KeyError: ...`.
    pub(crate) fn is_error(self) -> bool {
        self.has(Self::VERDICT) && !self.has(Self::PASS_VERDICT | Self::WARNING_LABEL)
    }

    /// Whether the line is labelled as a warning.
    pub(crate) fn is_warning(self) -> bool {
        self.has(Self::WARNING_LABEL) && !self.has(Self::PASS_VERDICT)
    }

    /// Whether the line tells of work that goes as it should.
    pub(crate) fn is_routine(self) -> bool {
        self.has(Self::PASS_VERDICT | Self::PROGRESS) && !self.is_error() && !self.is_warning()
    }
}

//! Workers that are paced by the ledger and always report.
